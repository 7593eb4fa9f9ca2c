"""The state of an installed package: its version, and a hash where a version does not tell enough."""

import re
import sys
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from banditsweep.hashing import file_hash, hash_of

ABSENT = "absent"
# These change only with their versions. A lab's own package is often installed again under the same one.
RELEASED = {name: name for name in ("numpy", "pandas", "pyarrow", "scipy", "torch")} | {
    "sklearn": "scikit-learn"
}
_imported: dict[str, tuple[object, str]] = {}  # by name: the module's spec, and its state when first met


def is_installed(name: str) -> bool:
    return name in sys.modules or find_spec(name) is not None


def on_disk(name: str) -> str:
    """Of the top-level module `name`, as a new process would import it."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    if spec is None:
        return ABSENT
    if name in RELEASED:
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(RELEASED[name])
    files = [path for top in spec.submodule_search_locations or () for path in sorted(Path(top).rglob("*"))]
    contents = [
        file_hash(path)
        for path in files or [Path(spec.origin or "")]
        if path.is_file() and "__pycache__" not in path.parts
    ]
    own = metadata.packages_distributions().get(name, [])
    versions = _versions(own)
    return f"{versions.get(own[0], '') if own else ''}+{hash_of(contents, versions)[:12]}"


def as_imported(name: str) -> str:
    """Of the copy in this process, which an upgrade leaves as it was."""
    if name not in sys.modules:
        return on_disk(name)
    spec = getattr(sys.modules[name], "__spec__", None)
    if name not in _imported or _imported[name][0] is not spec:
        _imported[name] = spec, on_disk(name)
    return _imported[name][1]


def _versions(distributions: list[str]) -> dict[str, str]:
    """Theirs, and those of all that they require."""
    versions: dict[str, str] = {}
    waiting = list(distributions)
    while waiting:
        if (name := waiting.pop()) in versions:
            continue
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
            required = [] if name in RELEASED.values() else metadata.requires(name) or []
            waiting += [re.split(r"[^\w.-]", line)[0] for line in required if "extra ==" not in line]
    return versions
