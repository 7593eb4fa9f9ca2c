import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from banditsweep.datasets.starter import table_entry
from banditsweep.datasets.table import Table
from banditsweep.errors import InputError
from tests.datasets.streams import load

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "city": RNG.choice(["Zürich", "Málaga, Spain", "São Paulo", "Besançon", ""], 60),
        "age": RNG.integers(18, 80, 60),
        "net income": (RNG.random(60) * 5_000).round(2),
        "urgent": RNG.random(60) < 0.5,
        "équipe": RNG.choice(["billing", "tech", "après-vente"], 60),
    }
)
CLEAN = FRAME.to_csv(index=False)
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",")
LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture
def table(tmp_path):
    def read(content, **more):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(
            "table",
            path=tmp_path / "t.csv",
            **(more if "rewards" in more else {"correct_arm": "équipe", **more}),
        )

    return read


def edited(column, row, value):
    """The clean table with one cell changed; `row` counts as a spreadsheet does."""
    frame = FRAME.astype(object)
    frame.loc[row - 2, column] = value
    return frame.to_csv(index=False)


def with_column(name, values):
    return FRAME.assign(**{name: values}).to_csv(index=False)


def income_as(form, **options):
    return FRAME.assign(**{"net income": FRAME["net income"].map(form)}).to_csv(index=False, **options)


SAVED = {
    "decimal commas": GERMAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "excel's unicode text": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Tickets, by équipe\néquipe,all\n\n" + CLEAN,
    "padded title": "Tickets;;;;\n;;;;\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "blank rows": "".join([*LINES[:9], "\n", "  \n", ",,,,\n", *LINES[9:], "\n\n"]),
    "header spelling": " City , AGE ,Net_Income,urgent, ÉQUIPE \n" + "".join(LINES[1:]),
    "quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces": GERMAN.replace(";", " ; "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "thousands": income_as("${:,.2f}".format),
    "german thousands": income_as(lambda x: f"{x:_.2f} €".replace(".", ",").replace("_", "."), sep=";"),
    "combining accent": CLEAN.replace("Zürich", "Zu\u0308rich", 1),
    "line break in a cell": CLEAN.replace("Málaga, Spain", "Málaga,\nSpain"),
    "all at once": ("Été 2024\n\n" + GERMAN.replace("équipe", " Équipe") + ";;;;\n")
    .replace("\n", "\r\n")
    .encode("cp1252"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_is_the_same_problem(table, way):
    clean, saved = table(CLEAN), table(SAVED[way])
    assert saved.fingerprint == clean.fingerprint
    assert np.array_equal(saved.features, clean.features)
    assert saved.arm_names == ["après-vente", "billing", "tech"]


def test_excel_parquet_and_dataframes_are_the_same_problem(table, tmp_path):
    FRAME.set_axis(RNG.permutation(60)).astype({"city": "category"}).to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
    frames = [FRAME, FRAME.convert_dtypes(), FRAME.astype(object), FRAME.astype("category")]
    for path in (tmp_path / "t.parquet", tmp_path / "t.XLSX", *frames):
        assert load("table", path=path, correct_arm="équipe").fingerprint == table(CLEAN).fingerprint
    json.dumps(Table(path=FRAME, correct_arm="équipe").used())


def test_binned_columns_are_categories():
    problem = load(
        "table", path=FRAME[["age", "équipe"]].assign(age=pd.cut(FRAME.age, 3)), correct_arm="équipe"
    )
    assert problem.shape.features == 3


def test_an_ambiguous_sheet_must_be_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME.to_excel(book, sheet_name="2023", index=False)
        FRAME[:30].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(InputError, match="'2023', '2024' could each"):
        load("table", path=tmp_path / "t.xlsx", correct_arm="équipe")
    assert load("table", path=tmp_path / "t.xlsx", correct_arm="équipe", sheet="2024").length == 30


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    frame = pd.DataFrame({"y": list("aabb"), "kind": list("uvuv"), "x": [1, 5, 2, 7]})
    frame.set_index(["y", "kind"]).to_excel(tmp_path / "t.xlsx")
    assert load("table", path=tmp_path / "t.xlsx", correct_arm="y").labels.tolist() == [0, 0, 1, 1]


def test_values_gaps_and_the_account_of_them(table):
    text = "Title\nx,kind,none,équipe\n1,b,,10\n\n,a,,2\n7,,,2.0\nNA,a,,2\n5,a,,\n3,b,,NA\n"
    problem = table(text, scaling="none")
    assert problem.features.tolist() == [[1, 0, 0, 0, 1], [4, 1, 0, 1, 0], [7, 0, 1, 0, 0], [4, 1, 0, 1, 0]]
    assert problem.labels.tolist() == [1, 0, 0, 0]
    assert table(text, scaling="none", ordinal=True).features[:, 2].tolist() == [2, 1, 0, 1]
    told = " ".join(problem.describe(4, [0]))
    for part in (
        "commas, header in row 2",
        "no correct_arm: 8, 9.",
        "'x' (2, first in row 5)",
        "no values: 'none'",
    ):
        assert part in told
    assert "'2' (3), '10' (1). Always choosing the commonest, '2', earns 0.75 a round" in told


def test_a_number_can_stand_for_an_empty_cell(table):
    frame = pd.DataFrame({"x": [1.5, -999, 2.5], "équipe": list("aba")})
    more = {"missing": ["-999"], "scaling": "none"}
    for problem in (
        table(frame.to_csv(index=False), **more),
        load("table", path=frame, correct_arm="équipe", **more),
    ):
        assert problem.features.tolist() == [[1.5, 0], [2, 1], [2.5, 0]]


def test_rewards_columns(table):
    problem = table("x;b;a\n1;0,5;2\n2;4;-1\n", rewards=["A", "b"], rescale_rewards=False)
    assert problem.rewards.tolist() == [[2, 0.5], [-1, 4]]
    assert not problem.shape.one_pays
    assert not problem.shape.unit_rewards
    assert "'b', earns 2.25 a round, with a regret of 0.75" in problem.notes[-1]


@pytest.mark.parametrize("scaling", ["standard", "quantile", "max", "unit"])
def test_scaling_never_uses_the_labels(table, scaling):
    shuffled = table(with_column("équipe", FRAME["équipe"].to_numpy()[::-1]), scaling=scaling)
    assert np.array_equal(shuffled.features, table(CLEAN, scaling=scaling).features)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=8), st.sampled_from([",.", ";,", "\t,", "\t."]))
def test_any_numbers_survive_saving(tmp_path_factory, values, marks):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    frame = pd.DataFrame({"x": [*values, 0.5], "y": ["a", *"b" * len(values)]})
    frame.to_csv(path, index=False, sep=marks[0], decimal=marks[1])
    problem = load("table", path=path, correct_arm="y", scaling="none")
    assert np.array_equal(problem.features[:, 0], frame.x.to_numpy(np.float32))


REFUSED = [  # the file, the message, and settings that get past it
    (edited("age", 9, "forty"), "column 'age', row 9, holds 'forty'", {"missing": ["forty"]}),
    ("Title\n\n" + edited("age", 9, "forty").replace("\n", "\n \n", 1), "row 12, holds", {"drop": ["age"]}),
    (
        with_column("dose", ["unknown"] * 45 + list(range(15))),
        "'dose', row 2, holds 'unknown'",
        {"missing": ["unknown"]},
    ),
    (with_column("doors", ["2", "4", "4o"] + ["5"] * 57), "row 4, holds '4o'", {"categories": ["doors"]}),
    (with_column("dose", ["2", "4.5", "high"] * 20), "row 4, holds 'high'", {"categories": ["dose"]}),
    (
        with_column("ticket", [f"T-{n}" for n in range(60)]),
        "'ticket', row 2, holds 'T-0'.*ID",
        {"drop": ["ticket"]},
    ),
    (
        with_column("customerId", RNG.integers(9_999, size=60)),
        "'customerId', row 2.*IDs",
        {"numbers": ["customerId"]},
    ),
    (FRAME.to_csv(), "'column 1', row 2.*row numbers", {"drop": ["column 1"]}),
    (with_column("équipe", RNG.random(60)), "'équipe', row 2.*60 different", {"categories": ["équipe"]}),
    (
        "x,équipe\n" + "".join(f"1,v{n % 3000}\n" for n in range(9_000)),
        "'équipe', row 2.*3,000 different",
        None,
    ),
    (edited("équipe", 40, "Tech"), "row 40, holds 'Tech', and an earlier row 'tech'", {"spelling": "merge"}),
    (edited("équipe", 5, "NA"), "row 5, holds 'NA', which could be an arm", {"missing": ["NA"]}),
    (with_column("équipe", ["1.1", "1.10", "2"] * 20), "equal as numbers", {"categories": ["équipe"]}),
    (with_column("équipe", "tech"), "two arms or more", None),
    ("x;équipe\n1.234;a\n12;b\n", "row 2, holds '1.234', where the mark", {"decimal": ","}),
    ('x,équipe\n"1,234",a\n12,b\n', "row 2, holds '1,234', where the mark", {"decimal": "."}),
    ("x;équipe\n1,5;a\n2,5;b\n3.5;a\n", "row 4, holds '3.5'", None),
    ("x,équipe\n$1,a\n$2,b\n€3,a\n", "row 4, holds '€3'", None),
    (edited("age", 3, "inf"), "row 3, holds 'inf'", None),
    (CLEAN + "Paris,30\n", "row 62 has 2 cells", None),
    (CLEAN + "Total,3000,90000,,tech\n", "row 62, holds 'Total'", None),
    ("x,équipe\nu,a\nv,b\nx,équipe\nu,b\n", "row 4 repeats the header", None),
    ('x,équipe\n1,a\n2,"b\n3,a\n4,b\n', "line 3 opens a quote", None),
    (CLEAN.replace("équipe", "équipes"), "Did you mean 'équipes'", {"correct_arm": "équipes"}),
    ("équipe,équipe,x\na,b,1\n", "2 columns are called that", None),
    ("x,y\n1,「あ」、\n2,い\n".encode("cp932"), "charset", {"charset": "cp932", "correct_arm": "y"}),
    ("1,a\n2,b\n", "no column is called that", {"header": False, "correct_arm": "2"}),
    (LINES[0], "needs rows", None),
    ("", "it is empty", None),
    (bytes(range(256)) * 9, "t.csv", None),
]


@pytest.mark.parametrize(("content", "message", "way_out"), REFUSED, ids=[case[1] for case in REFUSED])
def test_doubt_is_refused_by_column_and_row(table, content, message, way_out):
    with pytest.raises(InputError, match=message):
        table(content)
    if way_out:
        assert table(content, **way_out).shape.arms >= 2


@pytest.mark.parametrize(
    ("given_settings", "message"),
    [
        ({"drop": ["agee"]}, "Did you mean 'age'"),
        ({"drop": ["équipe"]}, "again in drop"),
        ({"drop": ["city", "age", "net income", "urgent"]}, "no column is left"),
        ({"drop": ["city", "urgent"], "ordinal": True}, "no effect"),
        ({"sheet": "One"}, "workbooks only"),
        ({"charset": "klingon"}, "unknown"),
        ({"rewards": ["age", "city"]}, "A reward must be one"),
    ],
)
def test_settings_that_do_not_fit_are_refused(table, given_settings, message):
    with pytest.raises(InputError, match=message):
        table(CLEAN, **given_settings)


def test_a_log_is_refused(table):
    with pytest.raises(ValidationError, match="log of past choices"):
        Table(path="t.csv", action="a", reward="r")
    with pytest.raises(InputError, match=r"column 'a', row 3.*a log"):
        table("x,a,b\n1,1,\n2,,0\n", rewards=["a", "b"])


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz", "t.json"])
def test_a_damaged_file_is_refused(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match=name):
        load("table", path=tmp_path / name, correct_arm="équipe")


def test_an_edit_changes_the_problem(table):
    assert table(CLEAN).fingerprint != table(edited("age", 30, 17)).fingerprint


def test_the_starter_entry_drops_ids_and_loads(table, tmp_path):
    path = tmp_path / "tickets.csv"
    FRAME.assign(ticket=[f"T-{n}" for n in range(60)]).to_csv(path)
    entry, notes = table_entry(path, "équipe", None)
    assert entry["drop"] == ["column 1", "ticket"]
    assert "'ticket', row 2" in notes[-1]
    assert load(**entry).fingerprint == table(CLEAN).fingerprint
    with pytest.raises(InputError, match="Say what pays"):
        table_entry(path, None, None)


@pytest.mark.parametrize(
    ("cells", "refused"),
    [
        (["0.5", "1.5"], "0.5"),
        (["None", "None", "None", "2,5", "None", "None", "None", "7,25"], "None"),
    ],
)
def test_few_measurements_never_become_categories(tmp_path, cells, refused):
    rows = "".join(f"{cells[row % len(cells)]};{row % 5},25;{'uv'[row % 2]}\n" for row in range(40))
    (tmp_path / "t.csv").write_text("a;b;y\n" + rows)
    with pytest.raises(InputError, match=f"column 'a', row 2, holds '{refused}'"):
        Table(path=str(tmp_path / "t.csv"), correct_arm="y").load()


def test_a_sign_may_stand_before_the_currency(tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n-$1.50,u\n$2.25,v\n$-3,u\n-$4,v\n")
    problem = Table(path=str(tmp_path / "t.csv"), correct_arm="y", scaling="none").load()
    assert problem.features[:, 0].tolist() == [-1.5, 2.25, -3, -4]
