import csv
import io
import shutil
import subprocess
from pathlib import Path

import pytest

from banditsweep.results import wording
from banditsweep.results.tables import formats
from banditsweep.results.tables.formats import Cell, Table
from tests.results.sweeps import LABELS, Sweep

GRID = Table(
    "T",
    ["algorithm", "p_1"],
    [
        [Cell("a_b%"), Cell("1.0 ± 0.1", "best")],
        [Cell("[<b>|*"), Cell("-2.0", "tied")],
        [Cell("日本\n語"), Cell("3", gaps=True)],
    ],
)


def test_text_lines_up():
    assert formats.text(GRID).splitlines()[2:7] == [
        "algorithm        p_1",
        "---------  -----------",
        "a_b%       1.0 ± 0.1 *",
        "[<b>|*          -2.0 ~",
        "日本 語            3 †",
    ]


def test_markdown_and_latex_keep_labels_as_text():
    assert formats.markdown(GRID).splitlines()[4:6] == [
        "| a_b% | **1.0 ± 0.1** |",
        r"| \[\<b\>\|\* | *-2.0* |",
    ]
    latex = formats.latex(GRID)
    assert r"a\_b\% & \textbf{1.0 $\pm$ 0.1} \\" in latex
    assert r"{[}\textless{}b\textgreater{}\textbar{}{*} & \underline{$-$2.0} \\" in latex


def test_a_wide_table_is_split_and_loses_nothing():
    names = [f"problem{i:02}" for i in range(30)]
    text = formats.text(Table("T", ["algorithm", *names], [[Cell("a"), *map(Cell, names)]]))
    assert max(map(len, text.splitlines())) <= formats.TEXT_WIDTH
    assert all(text.count(name) == 2 for name in names)


def test_a_long_latex_table_goes_on_several_pages():
    latex = formats.latex(Table("T", ["a", "b"], [[Cell(f"row{i}."), Cell("1")] for i in range(90)]))
    assert latex.count(r"\begin{table}") == 3
    assert all(latex.count(f"row{i}.") == 1 for i in range(90))


def test_csv_has_full_precision_and_no_formulas(handmade):
    _, results = handmade
    rows = list(csv.DictReader(io.StringIO(results.table("csv", baseline="random"))))
    assert [row["algorithm"] for row in rows[2:8]] == [label.replace("=1+1", "'=1+1") for label in LABELS]
    assert [float(row["high"]) for row in rows] == list(results.summary().high)
    assert float(rows[1]["difference"]) < 0  # a negative number is no formula
    assert rows[0]["difference"] == ""


@pytest.mark.parametrize("format", ["text", "markdown", "latex"])
def test_every_format_names_the_missing_seeds(handmade, format):
    for options in ({}, {"across": True}):
        table = handmade[1].table(format, **options)
        assert "Seed 2 failed: =1+1 on toy" in table
        assert "Seed 4 missing" in table


def test_marks_follow_the_summary(handmade):
    _, results = handmade
    lines = results.table(experiment="main", dataset="toy").splitlines()[4:12]
    for line, row in zip(lines, results.summary(experiment="main", dataset="toy").itertuples(), strict=True):
        assert line.startswith(row.variant)
        assert f"{row.regret:.1f} ± {row.high - row.regret:.1f}" in line
        assert (line.endswith(" *"), line.endswith(" ~")) == (row.best, row.tied)


def test_winners_come_with_the_size_of_their_search(handmade):
    for options in ({}, {"winners": True}):
        assert "grid: 9 points × 2 seeds × 100 rounds" in handmade[1].table(**options)


def test_numbers():
    assert wording.interval(12345.6, 78.9) == "12,346 ± 79"
    assert wording.interval(1000, 0.04) == "1,000.00 ± 0.04"
    assert wording.interval(0.001234, float("nan")) == "0.00123"
    assert wording.seeds([7, 0, 1, 2]) == "seeds 0–2, 7"


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(handmade, tmp_path):
    choices = ({"baseline": "=1+1"}, {"winners": True}, {"across": True}, {"at": 10})
    body = "\n\\clearpage\n".join(handmade[1].table("latex", **options) for options in choices)
    preamble = r"\documentclass{article}\usepackage{booktabs}\setlength{\textwidth}{6.5in}\begin{document}"
    (tmp_path / "tables.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}\n", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "tables.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Missing character" not in (tmp_path / "tables.log").read_text(errors="replace")
    assert "Overfull \\hbox" not in done.stdout


def test_experiments_of_one_result_share_a_table_and_claim_no_win(tmp_path):
    sweep = Sweep(tmp_path)
    short = sweep.add("ead", experiment="one", rounds=100)
    sweep.add("eap", experiment="two", dataset="other", failed=[1])
    results = sweep.save()
    lines = results.table().splitlines()
    mean = sum(sweep.regrets(short).values()) / 5
    assert lines[4].split()[:6] == ["one", "toy", "ead", "100", "5", f"{mean:.1f}"]
    assert lines[5].split()[:5] == ["two", "other", "eap", "300", "4"] and lines[5].endswith("†")
    assert "lowest" not in results.table() + results.table(experiment="one")
    page = Path(results.report()).read_text(encoding="utf-8")
    assert f"ead has a regret of {mean:.1f} ±" in page and "lowest regret" not in page


def test_what_a_round_or_a_baseline_leaves_out_is_named(tmp_path):
    sweep = Sweep(tmp_path)
    for name in ("ead", "eap"):
        sweep.add(name, experiment="long")
    sweep.add("eap", experiment="short", rounds=100)
    results = sweep.save()
    assert "Left out, as they end sooner: toy in short." in results.table(at=200)
    assert "Not compared, for want of ead: toy in short." in results.table(baseline="ead")
    assert "Not compared" not in results.table(baseline="eap")


def test_a_winner_comes_with_the_points_that_could_not_win(handmade):
    assert "could not win: 1 of 9 for ead on toy" in handmade[1].table()
    assert list(handmade[1].winners().failed_points) == [1, 1]


def test_lines_to_paste_say_when_they_would_replace_another_winner(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.tune("ead", [{"beta": 0.1}, {"beta": 0.2}], lambda beta: beta)
    assert "Only one" not in sweep.save().table(winners=True)
    sweep.manifest["studies"].append(sweep.manifest["studies"][0] | {"name": "again", "experiment": "other"})
    sweep.add("ead", experiment="other", study="again")
    assert "Only one of the next 2" in sweep.save().table(winners=True)
