"""ARFF, LIBSVM and npz files give the rounds of the same data as CSV."""

import bz2
import gzip
import tomllib
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA

from banditsweep.errors import InputError
from banditsweep.sweeps.file.starter import starter
from tests.datasets.streams import load

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(40, 4)) * (RNG.random((40, 4)) < 0.6)).round(3)
Y = RNG.choice([-1, 1, 10], 40)
NUMBERS = pd.DataFrame(X).assign(y=Y)
MIXED = pd.DataFrame(
    {
        "net income": [2.5, None, 0, 7],
        "city": ["São Paulo", "l'Aquila, AQ", None, "Zürich"],
        "zone": [10, 2, 2, 1],
        "day": ["2024-01-05", "2024-01-05", "2024-01-06", "2024-01-06"],
        "class": [1, -1, -1, 1],
    }
)
HEADER = r"""% A comment
@RELATION my table
@ATTRIBUTE	'net income'	INTEGER [0, 10]
  @attribute city {Zürich, 'São Paulo', 'l\'Aquila, AQ', unused}  % another
@attribute zone {1,2,10}
@attribute day date "yyyy-MM-dd"
@attribute class {1,-1}

@data
"""
DENSE = HEADER + (
    '2.5, "São Paulo", 10, 2024-01-05, 1\n'
    "?,'l\\'Aquila, AQ',2,2024-01-05,-1\n% between rows\n0,?,2,2024-01-06,-1\n7,Zürich,1,2024-01-06,1\n"
)
SPARSE = HEADER + (
    "{0 2.5, 1 'São Paulo', 2 10, 3 2024-01-05}\n{0 ?, 1 'l\\'Aquila, AQ', 2 2, 3 2024-01-05, 4 -1}\n"
    "{1 ?, 2 2, 3 2024-01-06, 4 -1}\n{0 7, 3 2024-01-06}\n"
)


@pytest.fixture
def table(tmp_path):
    def read(name, content, **more):
        if isinstance(content, dict):
            np.savez(tmp_path / name, **content)
        else:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load("table", path=tmp_path / name, **more)

    return read


def assert_same(problem, expected):
    assert (problem.fingerprint, problem.arm_names) == (expected.fingerprint, expected.arm_names)
    assert np.array_equal(problem.features, expected.features)


def parts_of(matrix, folder):
    sparse.save_npz(folder / "matrix.npz", matrix)
    with np.load(folder / "matrix.npz") as saved:
        return dict(saved)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.arff", DENSE),
        ("t.arff", SPARSE),
        ("T.ARFF.GZ", gzip.compress(DENSE.replace("\n", "\r\n").encode("utf-8-sig"))),
        ("t.arff", DENSE.encode("cp1252")),
    ],
    ids=["dense", "sparse", "packed", "windows"],
)
def test_arff_is_the_table_that_it_declares(table, tmp_path, name, content):
    problem = table(name, content, correct_arm="class")
    assert_same(problem, load("table", path=MIXED, correct_arm="class", categories=["zone"]))
    assert np.array_equal(problem.preprocessing(tmp_path / name), problem.features)


def test_nominal_values_that_differ_in_case_stay_apart(table):
    text = "@relation r\n@attribute x {a,A}\n@attribute y {1,other}\n@data\na,1\nA,other\n"
    problem = table("t.arff", text, correct_arm="y", scaling="none")
    assert (problem.features.tolist(), problem.arm_names) == ([[0, 1], [1, 0]], ["1", "other"])
    assert problem.preprocessing([{"x": "a"}, {"x": "A"}]).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_and_npz_are_the_same_table(table, tmp_path, zero_based):
    expected = load("table", path=NUMBERS, correct_arm="y")
    dump_svmlight_file(X, Y, str(tmp_path / "plain"), zero_based=zero_based, comment="made up")
    problem = table("t.LibSVM.bz2", bz2.compress((tmp_path / "plain").read_bytes()))
    assert_same(problem, expected)
    (tmp_path / "new.svm").write_text(f"0 {2 - zero_based}:0.5\n")  # it lacks the first and last features
    for new in (tmp_path / "new.svm", sparse.csr_array([[0, 0.5, 0, 0]])):
        assert np.array_equal(problem.preprocessing(new), expected.preprocessing([[0, 0.5, 0, 0]]))
    names = np.array(list("abcd"), object)
    for arrays in (
        {"X": X.reshape(40, 2, 2), "y": Y[:, None], "names": names, "X_test": X[:5]},
        {"a": X[:, 0].astype(">f8"), "b": X[:, 1:], "y": Y.astype("S3")},
        parts_of(sparse.coo_array(X), tmp_path) | {"y": Y},
    ):
        assert_same(table("t.npz", arrays, correct_arm="y"), expected)


def test_several_labels_and_matrices_of_answers(table):
    paying = [[1, 0, 1], [0, 1, 0], [0, 1, 1]]
    problem = table("t.svm", "0,2 1:5\n1 1:6\n 1:9\n2,1 1:7\n", scaling="none")
    assert (problem.rewards.tolist(), problem.features.tolist()) == (paying, [[5], [6], [7]])
    assert "no correct_arms: 3." in problem.notes[1]
    arrays = {"X": X[:3], "Y": np.array(paying, bool), "ids": np.array([{}] * 3)}
    assert table("t.npz", arrays, correct_arms="Y", drop=["ids"]).rewards.tolist() == paying
    paid = table("t.npz", {"X": X, "R": X[:, :2]}, rewards=["R"])
    assert np.array_equal(paid.rewards, X[:, :2]) and paid.arm_names == ["R[0]", "R[1]"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.arff", DENSE + "1,Paris,1,?,1\n", "line 15, '1,Paris.*does not list"),
        ("t.arff", DENSE + "one,?,1,?,1\n", "line 15.*a word for a number"),
        ("t.arff", DENSE + "1,?,1\n", "line 15.*one value for each"),
        ("t.arff", DENSE + "1,?,1,?,1, {2}\n", "line 15.*without weights"),
        ("t.arff", SPARSE + "{9 1}\n", "line 14"),
        ("t.arff", DENSE.replace("{1,2,10}", "relational"), "line 5.*must be numeric"),
        ("t.arff", HEADER, "needs rows"),
        ("t.arff", "a,class\n1,2\n", "@relation"),
        ("t.svm", "1 1:2\n# note\n2 1:2\n1 3:1 2:1\n2 1:1\n", "line 4, '1 3:1 2:1'.*rising"),
        ("t.svm", "1 99999999999:2\n", "line 1"),
        ("t.svm", "# nothing\n", "it is empty"),
        ("t.svm.gz", "1 1:2\n", "damaged"),
        ("t.npz", "a,class\n1,2\n", "cannot be read as .npz"),
        ("t.npz", {"X": X, "class": Y.astype(object)}, r"never unpickled.*class.astype\(str\)"),
        ("t.npz", {"X": sparse.csr_array(X), "class": Y}, "never unpickled.*save_npz"),
        ("t.npz", {"X": X, "class": Y[:9]}, r"9 rows, unlike 'X' of shape \(40, 4\)"),
        ("t.npz", {"X": X * 1j, "class": Y}, "complex"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_is_refused_with_its_place(table, name, content, message):
    with pytest.raises(InputError, match=message):
        table(name, content, correct_arm="class")


def test_a_reduced_tables_policy_aligns_new_files_or_refuses_them(tmp_path):
    dense = 1.0 * (np.random.default_rng(0).random((60, 2_100)) < 0.02)
    dense[0, [0, -1]] = 1
    matrix, labels = sparse.csr_array(dense), np.arange(60) % 2

    def arff(name, answers=(), prefix="w"):
        ahead = int(len(answers) > 0)
        header = "@attribute y {0,1}\n" * ahead + "".join(
            f"@attribute {prefix}{i} real\n" for i in range(2_100)
        )
        rows = (
            [f"0 {y}" for y in answers[row : row + 1]] + [f"{at + ahead} 1" for at in matrix[[row]].indices]
            for row in range(60)
        )
        text = f"@relation r\n{header}@data\n" + "".join(f"{{{','.join(row)}}}\n" for row in rows)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    sparse.save_npz(bare := tmp_path / "bare.npz", matrix)
    for first in (0, 1):
        dump_svmlight_file(dense, labels, str(tmp_path / f"{first}.svm"), zero_based=not first)
    zero, one, named = tmp_path / "0.svm", tmp_path / "1.svm", arff("t.arff", labels)
    for path, answer, alike, others in (
        (named, "y", [arff("a.arff"), arff("b.arff", "?" * 60)], [arff("c.arff", prefix="v"), one]),
        (one, "label", [], [zero, named]),
    ):
        problem = load("table", path=str(path), correct_arm=answer, components=3)
        for new in (path, bare, matrix, *alike):
            np.testing.assert_allclose(problem.preprocessing(new), problem.features, atol=1e-4)
        for new in others:
            with pytest.raises(InputError, match="not numbered or named as those of the policy's table"):
                problem.preprocessing(new)
    with pytest.raises(InputError, match="There is no file"):
        problem.preprocessing("some words " * 50)


def test_a_large_sparse_file_is_refused_or_reduced_as_it_is(table, tmp_path):
    rows, width = 300, 40_000
    places = np.r_[0, np.sort(RNG.choice(np.arange(1, width - 1), 28, replace=False)), width - 1]
    used = (RNG.random((rows, 3)) * [0.5, 0.3, 0.1] @ RNG.random((3, 30))).round(6) + 2**-10
    labels = RNG.integers(2, size=rows)
    matrix = sparse.csr_array((used.ravel(), np.tile(places, rows), 30 * np.arange(rows + 1)), (rows, width))
    svm = "".join(
        f"{y} {' '.join(map('{}:{}'.format, places + 1, x))}\n" for x, y in zip(used, labels, strict=True)
    )
    arff = "@relation r\n" + "".join(f"@attribute w{place} real\n" for place in range(width))
    arff += "@attribute y {0,1}\n@data\n" + "".join(
        f"{{{','.join(map('{} {}'.format, places, x))},{width} {y}}}\n"
        for x, y in zip(used, labels, strict=True)
    )
    with pytest.raises(InputError, match=r"40,000 features.*Set components"):
        table("t.svm", svm)
    with pytest.raises(InputError, match="no answers"):
        table("t.npz", parts_of(matrix, tmp_path), correct_arm="y", components=2)
    problem = table("t.svm", svm, components=2)
    expected = PCA(2).fit_transform(used)
    np.testing.assert_allclose(abs(problem.features), abs(expected / expected.std()), atol=1e-3)
    assert_same(table("t.arff", arff, correct_arm="y", components=2), problem)
    tracemalloc.start()
    other = table("t.npz", parts_of(matrix, tmp_path) | {"y": labels}, correct_arm="y", components=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * width  # an eighth of the dense matrix
    assert_same(other, problem)
    for new in (tmp_path / "t.svm", matrix):
        assert np.array_equal(problem.preprocessing(new), problem.features)
    np.testing.assert_allclose(problem.preprocessing(matrix[[7]].toarray()[0]), problem.features[7], 1e-6)
    with pytest.raises(InputError, match="40,000 finite numbers"):
        problem.preprocessing(used)


def test_init_needs_only_the_file(table, tmp_path):
    table("t.arff", DENSE, correct_arm="class")
    table("t.npz", {"X": X, "y": Y}, correct_arm="y")
    table("t.svm", "1 1:5\n2 1:6\n")
    for name, answer in (("t.arff", "class"), ("t.npz", "y"), ("t.svm", None)):
        text, notes = starter(str(tmp_path / name), tmp_path, None, None, {})
        assert tomllib.loads(text)["datasets"]["t"].get("correct_arm") == answer
        assert not answer or f"Took {answer!r}" in notes[-1]
