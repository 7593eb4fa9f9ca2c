"""Where a saved policy comes from, and where it goes."""

import os
import secrets
from pathlib import Path
from typing import Any

from banditsweep.durable import write_whole
from banditsweep.errors import InputError


def write(path: str | os.PathLike[str], data: bytes) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"save() takes a path, not {path!r}. For bytes, use pickle.dumps.")
    target = Path(path).expanduser()
    try:
        write_whole(target, target.parent / f".{secrets.token_hex(8)}.draft", data)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Check the path.") from None


def read(path: Any, trial_id: str | None) -> tuple[bytes, str]:
    """A file, or a trial's policy in an output folder; and what to call it in a message."""
    if trial_id is not None:
        from banditsweep.results.results import Results

        results = path if isinstance(path, Results) else Results(path)
        return results._now().policy(trial_id), f"The policy of {trial_id}"
    if not isinstance(path, str | os.PathLike) or "://" in str(path) or Path(path).expanduser().is_dir():
        raise InputError(
            f"{path} is no file on this machine. For a trial's policy, give its id too: "
            "Bandit.load(out, trial_id)."
        )
    try:
        return Path(path).expanduser().read_bytes(), str(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
