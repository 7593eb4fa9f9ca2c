"""Columns of several right arms, of embeddings, of free text, and of numbers beside a word."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import pdist
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

import banditsweep
from banditsweep.datasets.starter import table_entry
from banditsweep.errors import InputError
from tests.datasets.streams import load

RNG = np.random.default_rng(0)
TAGS = [["café", "tech support"], ["billing"], ["tech support", "billing", "café"], [], ["café"]] * 6
PAYING = [[0, 1, 1], [1, 0, 0], [1, 1, 1], [0, 1, 0]] * 6
VECTORS = (RNG.normal(size=(30, 5)) * [1, 2, 3, 4, 50]).astype(np.float32)
TOPICS = {"billing": "invoice refund charge card twice", "tech": "crash login error screen frozen"}
TEAMS = RNG.choice(list(TOPICS), 200)
SUBJECTS = [" ".join(["Please help:", *RNG.choice(TOPICS[team].split(), 4)]) for team in TEAMS]


def frame_of(**columns):
    count = len(next(iter(columns.values())))
    return pd.DataFrame({"x": np.arange(count) % 4 / 8} | columns)


def saved(frame, path):
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True, double_precision=15)
    else:
        (frame.to_parquet if path.suffix == ".parquet" else frame.to_csv)(path, index=False)
    return path


@pytest.mark.parametrize(
    ("ending", "form"),
    [(".parquet", list), (".jsonl", list), (None, set), (".csv", list), (".csv", np.array)]
    + [(".csv", mark.join) for mark in (", ", "|", " ; ")]
    + [(".csv", lambda tags: "{" + ",".join(f'"{t}"' if " " in t else t for t in tags) + "}")],
)
def test_each_listed_arm_pays_one(tmp_path, ending, form):
    frame = frame_of(tags=[form(tags) for tags in TAGS])
    path = saved(frame, tmp_path / f"t{ending}") if ending else frame
    problem = load("table", path=path, correct_arms="tags")
    assert (problem.arm_names, problem.rewards.tolist()) == (["billing", "café", "tech support"], PAYING)
    assert (problem.shape.one_pays, problem.shape.unit_rewards, problem.reward_scale) == (False, True, None)
    assert "'café', earns 0.75 a round, with a regret of 0.25" in problem.notes[-1]
    if ending:
        entry, notes = table_entry(path, "tags", None)
        assert load(**entry).fingerprint == problem.fingerprint and "Wrote correct_arms" in notes[-1]


@pytest.mark.parametrize(
    "cells", [[[2, 10], [2], [10, 3]], ["2,10", "2", "10,3"], ["[2 10]", "[2]", "[10 3]"]]
)
def test_numbered_arms(cells):
    problem = load("table", path=frame_of(tags=cells), correct_arms="tags")
    assert (problem.arm_names, problem.rewards.tolist()) == (
        ["2", "3", "10"],
        [[1, 0, 1], [1, 0, 0], [0, 1, 1]],
    )


@pytest.mark.parametrize(
    ("cells", "cause", "separator", "arms"),
    [
        (["Paris, France", "Lyon, France", "Rome"], "comma could be part of a name", ",", 4),
        (["food, drink", "food, drink, art", "art"], "comma could be part of a name", ",", 3),
        (["food, drink|art", "art", "food, drink"], "either could separate", "|", 2),
        (["c java sql", "java", "sql c"], "' ' could separate", " ", 3),
    ],
)
def test_a_doubtful_separator_must_be_named(cells, cause, separator, arms):
    frame = frame_of(tags=cells * 5)
    with pytest.raises(InputError, match=f"column 'tags', row 0.*{cause}.*separator"):
        load("table", path=frame, correct_arms="tags")
    assert load("table", path=frame, correct_arms="tags", separator=separator).shape.arms == arms


@pytest.mark.parametrize(
    "cells", [["Paris, France", "Lyon, France", "Rome"], ["(0, 5]", "(5, 9]", "(9, 20]"]]
)
def test_init_keeps_names_with_commas_whole(tmp_path, cells):
    entry, _ = table_entry(saved(frame_of(city=cells * 5), tmp_path / "t.csv"), "city", None)
    assert sorted(load(**entry).arm_names) == sorted(cells)


def test_correct_arm_points_to_correct_arms():
    problem = load("table", path=frame_of(tags=["a|b", "a", "b"]), correct_arm="tags")
    assert "even 'a|b'. If that is several, use correct_arms" in problem.notes[-2]


def test_embeddings_are_features_however_they_are_saved(tmp_path):
    frame = frame_of(e=list(VECTORS.astype(float).round(3)), y=TEAMS[:30])
    fixed = pa.table(frame).set_column(1, "e", pa.array(frame.e, pa.list_(pa.float64(), 5)))
    pq.write_table(fixed, tmp_path / "fixed.parquet", row_group_size=7)
    expected = load("table", path=frame, correct_arm="y", scaling="none")
    np.testing.assert_allclose(expected.features[:, 1:], VECTORS, atol=1e-3)
    lists = frame.assign(e=frame.e.map(np.ndarray.tolist))
    paths = [saved(lists, tmp_path / f"t.{ending}") for ending in ("parquet", "jsonl", "csv")]
    for path in (tmp_path / "fixed.parquet", saved(frame, tmp_path / "numpy.csv"), *paths):
        assert load("table", path=path, correct_arm="y", scaling="none").fingerprint == expected.fingerprint


def test_an_embedding_keeps_its_shape_in_any_units():
    small, large = (
        load("table", path=pd.DataFrame({"e": list(VECTORS * unit), "y": TEAMS[:30]}), correct_arm="y")
        for unit in (1, 1000)
    )
    ratios = pdist(small.features) / pdist(VECTORS)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)
    np.testing.assert_allclose(small.features, large.features, atol=1e-5)
    assert np.array_equal(small.preprocessing(VECTORS), small.features)
    assert np.array_equal(small.preprocessing(VECTORS[3]), small.features[3])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([1.0, 2.0], "holds 2 numbers.*have 5"),
        (None, "holds 0 numbers"),
        ([1, 2, None, 4, 5.0], "nan at index 2"),
    ],
)
def test_an_odd_embedding_is_refused_by_row(tmp_path, cell, message):
    cells = VECTORS.tolist()
    cells[11] = cell
    path = saved(frame_of(e=cells, y=TEAMS[:30]), tmp_path / "t.parquet")
    with pytest.raises(InputError, match=f"column 'e', row 12, .*{message}"):
        load("table", path=path, correct_arm="y")
    assert load("table", path=path, correct_arm="y", drop=["e"], missing=["-"]).shape.features == 1


def test_text_is_the_svd_of_scikit_learns_tf_idf():
    given = {"path": pd.DataFrame({"s": SUBJECTS, "y": TEAMS}), "correct_arm": "y", "text": ["s"]}
    u, s, _ = np.linalg.svd(TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(SUBJECTS).toarray())
    problem = load("table", **given, text_components=3, scaling="none")
    np.testing.assert_allclose(abs(problem.features), abs(u[:, :3] * s[:3]), atol=1e-5)
    full = load("table", **given, scaling="none")
    assert full.shape.features == 11  # of 12 words, two always go together
    assert full.fingerprint != problem.fingerprint
    with threadpool_limits(1):
        assert np.array_equal(load("table", **given, scaling="none").features, full.features)


def test_text_without_spaces_and_without_words():
    frame = pd.DataFrame({"s": ["请退款", "退款没到", "无法登录", "登录失败"], "y": list("aabb")})
    features = load("table", path=frame, correct_arm="y", text=["s"]).features
    assert np.array_equal(features[0], features[1]) and not np.allclose(features[1], features[2])
    with pytest.raises(InputError, match="fewer than two words that recur"):
        load("table", path=frame.assign(s=["aa", "bb", "cc", "dd"]), correct_arm="y", text=["s"])


def test_init_tells_free_text_from_ids_and_dates(tmp_path):
    days = pd.date_range("2024-01-01", periods=200).strftime("%a, %d %b %Y %H:%M:%S GMT")
    frame = pd.DataFrame({"subject": SUBJECTS, "sent": days, "by": [f"u{n}@a.org" for n in range(200)]})
    path = saved(frame.assign(team=TEAMS), tmp_path / "t.csv")
    with pytest.raises(InputError, match="Add 'subject' to drop, or to text"):
        load("table", path=path, correct_arm="team")
    entry, _ = table_entry(path, "team", None)
    assert (entry["text"], entry["drop"]) == (["subject"], ["sent", "by"])


def test_a_kept_policy_reads_new_text_and_embeddings(tmp_path):
    frame = frame_of(subject=SUBJECTS, e=list(RNG.normal(size=(200, 3))), team=TEAMS)
    table = {"path": frame, "correct_arms": "team", "text": ["subject"]}
    sweep = {"rounds": "all", "seeds": 1, "datasets": {"table": table}, "algorithms": {"linucb": {}}}
    results = banditsweep.run(sweep | {"keep_policies": True}, tmp_path, workers=0, report=False)
    policy = banditsweep.Bandit.load(tmp_path, results.trials.trial_id[0])
    features = load("table", **table).features
    assert np.array_equal(policy.encode(frame), features)
    assert np.array_equal(policy.encode(frame.iloc[5]), features[5])
    assert np.array_equal(policy.encode(frame.iloc[5].tolist()[:3]), features[5])
    for subject, team in (("A REFUND for my invoice?", "billing"), ("login error, unheard-of", "tech")):
        new = {"x": 0.25, "subject": subject, "e": [0, 0, 0]}
        assert policy.arm_names[policy.predict(new).argmax()] == team
    assert np.isfinite(policy.encode(new | {"subject": None})).all()
    for cell, message in (([0, 0], "holds 2 numbers"), (None, "holds 0 numbers"), ("a", "had lists")):
        with pytest.raises(InputError, match=message):
            policy.select(new | {"e": cell})


def test_a_few_numbers_beside_a_word_are_categories():
    frame = pd.DataFrame({"doors": ["2", "4", "5more"] * 4, "y": ["1", "2", "2", "3+"] * 3})
    problem = load("table", path=frame, correct_arm="y", scaling="none")
    assert (problem.features.tolist(), problem.arm_names) == (np.eye(3).tolist() * 4, ["1", "2", "3+"])
    with pytest.raises(InputError, match="holds '5more', which does not read as a number"):
        load("table", path=frame, correct_arm="y", numbers=["doors"])
