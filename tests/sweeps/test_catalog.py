"""`list`, `init` and `fetch`, and the sweep files in the docs."""

import re
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from banditsweep.algorithms import registry as algorithms
from banditsweep.cli import app
from banditsweep.datasets import registry as datasets
from banditsweep.errors import InputError
from banditsweep.settings import Settings, setting
from banditsweep.sweeps.file.reference import settings_table
from banditsweep.sweeps.file.schema import Tuning
from banditsweep.sweeps.file.source import presets
from banditsweep.sweeps.plan.planning import plan_sweep
from tests.sweeps.support import drive

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(words), catch_exceptions=False).stdout


def test_list_shows_everything_and_explains_each(command):
    overview = command("list")
    assert all(f"  {name} " in overview for name in [*presets(), *datasets.NAMES, *algorithms.NAMES])
    for name in datasets.NAMES:
        text = command("list", name) + command("list", "conditions")
        assert all(f"\n  {key} " in text for key in datasets.resolve(name, Path()).model_fields)
    for name in algorithms.NAMES:
        text = command("list", name) + command("list", "model")
        assert all(f"\n  {key} " in text for key in algorithms.resolve(name).settings.model_fields)
    with pytest.raises(InputError, match="'linucb'"):
        command("list", "linucv")


def test_the_table_of_settings():
    class Example(Settings):
        rate: float = setting(0.5, "Of |x|", gt=0, search={"low": 0.1, "high": 1, "log": True, "points": 3})
        path: str = setting(..., "A file")
        hidden: bool = setting(False, "Left out")

    assert settings_table(Example, skip=["hidden"]).splitlines()[2:] == [
        r"| `rate` | number > 0 | 0.5 | 0.1 to 1, 3 points, log | Of \|x\| |",
        "| `path` | text | required |  | A file |",
    ]


def test_init_copies_a_preset_and_never_overwrites(command):
    command("init", "quickstart")
    assert Path("quickstart.toml").read_text("utf-8") == presets()["quickstart"].read_text("utf-8")
    Path("quickstart.toml").write_text("my edits")
    with pytest.raises(InputError, match="exists already"):
        command("init", "quickstart")
    assert Path("quickstart.toml").read_text() == "my edits"


@pytest.mark.parametrize("options", [["--correct-arm", "team"], ["--rewards", "a", "--rewards", "b"]])
def test_init_writes_a_sweep_that_finds_its_table_from_another_folder(command, options):
    rows = "".join(f"{row / 7:.3f},{row % 3},{row % 5},{'xy'[row % 2]}\n" for row in range(60))
    Path("my 'v1.2'.csv").write_text("size,a,b,team\n" + rows)
    Path("sweeps").mkdir()
    command("init", "my 'v1.2'.csv", *options, "--out", "sweeps/s.toml")
    planned = plan_sweep("sweeps/s.toml")
    drive(planned, lambda trial: 1.0)
    found = {(each["dataset"], each["arms"], each["rounds"]) for each in planned.manifest()["variants"]}
    assert found == {("my 'v1.2'", 2, 60)}
    with pytest.raises(InputError, match="--correct-arm"):
        command("init", "my 'v1.2'.csv")


def test_fetch_prepares_data_or_says_what_is_missing(command):
    assert command("fetch", "wheel", "quickstart") == "wheel is ready.\nquickstart is ready.\n"
    with pytest.raises(InputError, match="'edition'"):
        command("fetch", "movielens", "--set", "editon=small")
    with pytest.raises(InputError, match="BANDITSWEEP"):
        command("fetch", "movielens", "--set", "edition=100k")


@pytest.mark.parametrize("page", ["sweep-file.md", "tuning.md"])
def test_the_whole_sweeps_in_the_docs_are_valid(page):
    blocks = [
        tomllib.loads(text)
        for text in re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)
    ]
    whole = [block for block in blocks if {"datasets", "algorithms"} <= block.keys()]
    assert whole
    for sweep in whole:
        assert drive(plan_sweep(sweep, smoke=True), lambda trial: 1.0)


def test_the_docs_give_the_tuning_keys_as_the_code_does():
    assert settings_table(Tuning) in (DOCS / "tuning.md").read_text("utf-8")


def test_init_takes_the_settings_that_a_table_needs(command):
    rows = "".join(f"{row},{row % 7 or 'unknown'},{row % 4},{'xy'[row % 2]}\n" for row in range(60))
    Path("~draft.csv").write_text("id,age,later,team\n" + rows)
    words = ["init", "~draft.csv", "--correct-arm", "team"]
    with pytest.raises(InputError, match=r"add it to missing.*--set"):
        command(*words)
    command(*words, "--set", 'missing=["unknown"]', "--set", 'drop = ["later"]', "--set", "repeat=true")
    used = plan_sweep("~draft.toml").manifest()["variants"][0]["dataset_settings"]
    assert (used["missing"], used["drop"]) == (["unknown"], ["later", "id"])
    with pytest.raises(InputError, match="missing holds -999, but each entry must be a valid string"):
        plan_sweep("~draft.toml", set=['datasets."~draft".missing=["unknown", -999]'])
    with pytest.raises(InputError, match="no setting 'name'"):
        command("fetch", "wheel", "--set", "name=x")
