import pickle
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import ValidationError

from banditsweep.errors import InputError
from banditsweep.plugins import Plugin, explain, settings_of
from banditsweep.settings import setting

LAZY = "def f():\n    import helper\n    return helper.VALUE\n"


def write(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    return folder


def test_same_module_names_never_collide(tmp_path):
    plugins = [
        Plugin.find("mine.py:f", write(tmp_path / str(n % 2), {"mine.py": LAZY, "helper.py": f"VALUE = {n}"}))
        for n in range(4)
    ]
    assert [plugin.load()() for plugin in plugins] == [0, 1, 2, 3]
    assert len({plugin.fingerprint for plugin in plugins}) == 4
    assert plugins[0].load() is plugins[0].load()
    assert "helper" not in sys.modules


def test_comments_names_places_and_unused_files_do_not_count(tmp_path):
    first = write(tmp_path / "a", {"mine.py": LAZY, "helper.py": "VALUE = 1"})
    second = write(
        tmp_path / "b", {"new.py": f"# hi\n\n{LAZY}", "helper.py": "VALUE = ( 1 )  # one", "x.py": "?"}
    )
    assert Plugin.find("mine.py:f", first).fingerprint == Plugin.find("new.py:f", second).fingerprint


@pytest.mark.parametrize(
    ("use", "files", "helper"),
    [
        ("pkg.mine:f", {"pkg/__init__.py": "", "pkg/mine.py": "from .h import f"}, "pkg/h.py"),
        ("pkg.mine:f", {"pkg/mine.py": "import pkg.h\nf = pkg.h.f"}, "pkg/h.py"),
        ("pkg:f", {"pkg/__init__.py": "from . import h\nf = h.f"}, "pkg/h.py"),
        ("mine.py:f", {"mine.py": "from .h import *"}, "h.py"),
        ("mine.py:f", {"mine.py": "import a.b.h as h\nf = h.f"}, "a/b/h.py"),
        ("mine.py:f", {"mine.py": "from g import f", "g.py": "import mine\nfrom h import f"}, "h.py"),
        ("sub/my-rule.v2.py:f", {"sub/my-rule.v2.py": "from h import f"}, "h.py"),
        ("random.py:f", {"random.py": "import random\nrandom.seed\nfrom h import f"}, "h.py"),
        ("mine.py:f", {"mine.py": "import numpy\nnumpy.pi\nfrom h import f", "numpy/notes": ""}, "h.py"),
        (
            "p/q/mine.py:f",
            {"p/__init__.py": "", "p/q/__init__.py": "", "p/q/mine.py": "from ..h import f"},
            "p/h.py",
        ),
        (
            "mine.py:f",
            {"mine.py": "import sys\nsys.path.insert(0, __file__[:-7] + 'lib')\nfrom far_away import f"},
            "lib/far_away.py",
        ),
    ],
)
def test_local_imports_are_hashed_and_carried(tmp_path, monkeypatch, use, files, helper):
    monkeypatch.setattr(sys, "path", list(sys.path))
    old, new = (
        Plugin.find(use, write(tmp_path / "p", {**files, helper: f"def f(): return {n}"})) for n in (1, 2)
    )
    shutil.rmtree(tmp_path / "p")
    assert old.fingerprint != new.fingerprint
    assert (old.load()(), new.load()()) == (1, 2)


def test_a_pickle_runs_and_explains_itself_without_the_files(tmp_path):
    source = (
        "from dataclasses import dataclass\n@dataclass\nclass C:\n    x: 'int'\ndef g():\n    return 1 / 0\n"
    )
    plugin = Plugin.find("mine.py:g", write(tmp_path / "p", {"mine.py": "from h import g", "h.py": source}))
    shutil.rmtree(tmp_path / "p")
    code = (
        "import pickle, sys, traceback\ntry: pickle.load(sys.stdin.buffer).load()()\n"
        "except Exception: traceback.print_exc()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(plugin), capture_output=True, check=True
    )
    assert b'h.py", line 6' in done.stderr
    assert b"return 1 / 0" in done.stderr


def test_explain_names_the_users_line_not_the_librarys(tmp_path):
    plugin = Plugin.find("m.py:f", write(tmp_path, {"m.py": "import json\ndef f():\n    json.loads('')\n"}))
    with pytest.raises(ValueError) as caught:
        plugin.load()()
    assert explain(caught.value).startswith("JSONDecodeError: Expecting value")
    assert explain(caught.value).endswith("m.py, line 3: json.loads('')")


@pytest.mark.parametrize(
    ("use", "source", "message"),
    [
        ("mine.py", "", "file.py:Name"),
        ("mien.py:A", "", "Did you mean 'mine.py'"),
        ("no.such:A", "", "no module 'no.such'"),
        ("__main__:A", "", "Put A in a file"),
        ("mine.py:Polcy", "class Policy: ...", "Did you mean 'Policy'"),
        ("mine.py:A", "x = 1\ndef f(:\n", r"line 2: SyntaxError.*\n.*def f\(:"),
        ("mine.py:A", "\nimport absent_library", r"absent_library'\n.*line 2: import absent_library"),
        ("mine.py:A", "raise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_bad_plugins_are_refused(tmp_path, use, source, message):
    with pytest.raises(InputError, match=message):
        Plugin.find(use, write(tmp_path, {"mine.py": source}))


def test_an_installed_module_is_found():
    assert Plugin.find("unlzw3:unlzw", Path()).load().__name__ == "unlzw"


def test_settings_come_from_keyword_arguments():
    class Policy:
        def __init__(
            self,
            arms,
            needed: int,
            rate: "float" = 1,
            scale=1,
            hidden=(8, 8),
            cap: float | None = None,
            odd: "Unknown" = "a",  # noqa: F821
            limit=float("inf"),
            act=max,
            eps=setting(0.1, "Help", gt=0),  # noqa: B008
            **more,
        ): ...

    kind = settings_of(Policy, skip=["arms"])
    values = kind(needed=2, scale=0.5, hidden=[4]).model_dump()
    expected = {"needed": 2, "rate": 1.0, "scale": 0.5, "hidden": (4,), "cap": None, "odd": "a", "eps": 0.1}
    assert values == {**expected, "limit": float("inf")}
    assert kind(**values).model_dump() == values
    assert repr(kind(needed=1).used()) == repr(kind(needed=1, rate=1.0, hidden=[8, 8]).used())
    for bad in ({"needed": 0.5}, {"rate": "x"}, {"act": "min"}, {"eps": 0}, {"arms": 3}, {"hidden": 3}):
        with pytest.raises(ValidationError):
            kind(**{"needed": 1, **bad})


def test_a_reserved_argument_name_is_refused():
    with pytest.raises(InputError, match="'used' has a name that is reserved"):
        settings_of(lambda used=1: None, skip=[])


def test_a_dataclass_offers_its_lists_but_not_its_state():
    @dataclass
    class Policy:
        depth: Annotated[int, "layers"] = 2
        hidden: list[int] = field(default_factory=lambda: [4, 4])
        history: list[float] = field(default_factory=list)
        counts: dict[int, int] = field(default_factory=dict)

    kind = settings_of(Policy, skip=[])
    assert kind().model_dump() == {"depth": 2, "hidden": [4, 4]}
    assert Policy(**kind(hidden=[8]).model_dump()).hidden == [8]
    with pytest.raises(ValidationError):
        kind(depth=2.5)
