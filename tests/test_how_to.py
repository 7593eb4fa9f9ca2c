"""The docs' examples, run as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import banditsweep

DOCS = Path(__file__).parents[1] / "docs"


def from_an_empty_file(folder, title):
    """Save the section's files and run its commands."""
    section = (DOCS / "own-network.md").read_text("utf-8").split(f"## {title}")[1].split("\n## ")[0]
    files = dict(re.findall(r"as `(\S+)`:\n\n```\w+\n(.*?)```", section, re.DOTALL))
    assert sum(bool(line.strip()) for text in files.values() for line in text.splitlines()) < 25
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    for words in re.findall(r"^banditsweep ([^#\n]+)", section, re.MULTILINE):
        printed = subprocess.check_output(
            [sys.executable, "-m", "banditsweep", *words.split()], cwd=folder, text=True
        )
    [out] = (folder / "runs").iterdir()
    return banditsweep.load(out), printed


def test_a_cnn_under_three_rules(tmp_path):
    results, printed = from_an_empty_file(tmp_path, "A CNN")
    regret = results.summary().set_index("algorithm").regret
    assert all(name in printed for name in regret.index) and len(regret) == 3
    assert (regret < 0.6 * 900).all()  # which is random's


def test_feel_good_thompson_sampling(tmp_path):
    results, printed = from_an_empty_file(tmp_path, "Feel-Good")
    regret = results.summary().set_index("variant").regret
    assert "less that of lmc_ts" in printed and not results.failed
    assert regret["feel_good (optimism=0.0)"] == pytest.approx(regret["lmc_ts"], rel=0.25)
    assert regret.nunique() == 3 and (regret < 0.7 * 900).all()


@pytest.fixture
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {"__name__": "__main__"}
        for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL):
            exec(code, names)
        return names

    return run


def test_policies(examples):
    names = examples("policies.md")
    assert names["bandit"].select([[0, 0, 0, 0], [2, 0, 0, 0], [0.3, 0, 0, 0]]) == 1
    assert (names["policy"].predict(names["unseen"]).argmax(1) == names["unseen"].target).mean() > 0.9


def test_notebooks(examples):
    assert (examples("notebooks.md")["results"].summary().regret < 40).tolist() == [True, True]
