import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.pairs import Pairs, pair_arrays
from banditsweep.datasets.ratings import held_out, svd_features
from banditsweep.datasets.registry import resolve
from banditsweep.errors import InputError
from tests.datasets.streams import load, rounds_of


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((40, 60)) < np.linspace(0.8, 0.2, 40)[:, None])
    return pd.DataFrame(
        {"userId": user + 1, "movieId": 7 * item, "rating": rng.integers(1, 11, len(user)) / 2}
    )


def numbered(signs, arms, zipf, repeat=True):
    """A problem whose contexts are (user, item), from a matrix of −1, 0 and 1."""
    user, item = np.nonzero(signs)
    users, items = (np.arange(count)[:, None] for count in signs.shape)
    return Pairs(
        Prepared(pair_arrays(users, items, np.column_stack([user, item, signs[user, item]])), {}),
        resolve("yelp", None)(arms=arms, zipf=zipf, repeat=repeat),
        "",
    )


@pytest.mark.parametrize(("arms", "zipf"), [(2, 0.0), (10, 0.0), (10, 1.5), (1_000, 0.0)])
def test_one_low_pair_pays_at_a_uniform_place(arms, zipf):
    signs = np.random.default_rng(1).integers(-1, 2, (12, 15))
    problem = numbered(signs, arms, zipf)
    block = rounds_of(problem, 6_000)
    user, item = np.moveaxis(block.contexts.astype(int), 2, 0)
    assert np.array_equal(signs[user, item], 1 - 2 * block.expected)
    assert np.array_equal(block.items, item)
    assert (block.expected.sum(axis=1) == 1).all()
    assert stats.chisquare(block.expected.sum(axis=0, dtype=float)).pvalue > 1e-3
    pair = user * 15 + item
    if not zipf:
        counts = np.bincount(pair.ravel(), minlength=signs.size)
        assert all(stats.chisquare(counts[signs.ravel() == kind]).pvalue > 1e-3 for kind in (-1, 1))
    repeats = 50 - len(set(pair[block.expected == 1][:50]))
    assert f" {repeats} of 50 rounds repeat" in problem.describe(50, [0])[0]


def test_users_follow_zipfs_law_by_activity():
    signs = np.zeros((6, 20), int)
    for user, count in enumerate([5, 20, 9, 3, 12, 15]):
        signs[user, :count] = np.resize([1, -1], count)
    signs[1], signs[5, :15] = 1, -1  # these lack a kind of rating
    users = rounds_of(numbered(signs, 5, 1.5), 30_000).contexts[:, :, 0].astype(int)
    assert (users == users[:, :1]).all()
    counts = np.bincount(users[:, 0], minlength=6)
    assert (
        stats.chisquare(counts[[4, 2, 0, 3]], 30_000 * stats.zipfian.pmf([1, 2, 3, 4], 1.5, 4)).pvalue > 1e-3
    )


@pytest.mark.parametrize(("arms", "zipf"), [(2, 0.0), (10, 0.0), (4, 1.5), (3, 100.0)])
def test_no_pair_is_shown_twice_and_the_rounds_end_when_they_run_out(arms, zipf):
    signs = np.random.default_rng(1).choice([-1, 0, 1], (60, 150), p=[0.1, 0.3, 0.6])
    problem = numbered(signs, arms, zipf, repeat=False)
    low, high = ((signs == kind).sum(axis=1 if zipf else None) for kind in (-1, 1))
    assert problem.length == np.minimum(low, high // (arms - 1)).sum()
    block = rounds_of(problem, 10**6)
    user, item = np.moveaxis(block.contexts.astype(int), 2, 0)
    assert len(np.unique(user * 150 + item)) == user.size == problem.length * arms
    assert np.array_equal(signs[user, item], 1 - 2 * block.expected)
    assert (block.expected.sum(axis=1) == 1).all() and (user == user[:, :1]).all() == bool(zipf)
    assert stats.chisquare(block.expected.sum(axis=0, dtype=float)).pvalue > 1e-3
    assert not np.array_equal(block.items, rounds_of(problem, 10**6, seed=1).items)


def test_without_repeats_users_follow_zipfs_law_while_their_pairs_last():
    signs = np.zeros((4, 60), int)
    for user, count in enumerate([40, 60, 30, 50]):
        signs[user, :count] = np.resize([1, -1], count)
    problem = numbered(signs, 2, 1.5, repeat=False)
    users = np.concatenate([rounds_of(problem, 15, seed).contexts[:, 0, 0] for seed in range(400)])
    counts = np.bincount(users.astype(int))[[1, 3, 0, 2]]
    assert stats.chisquare(counts, 6_000 * stats.zipfian.pmf([1, 2, 3, 4], 1.5, 4)).pvalue > 1e-3
    with pytest.raises(InputError, match=r"39 high ratings of one user.*at most 30.*repeat = true"):
        numbered(signs, 40, 1.5, repeat=False)


def test_features_match_a_dense_svd():
    signs = np.random.default_rng(2).integers(-1, 2, (30, 45))
    signs[3], signs[:, 4] = 0, 0
    user, item = np.nonzero(signs)
    ours = np.vstack(svd_features(np.column_stack([user, item, signs[user, item]]), 30, 45)) * 2**0.5
    left, _, right = np.linalg.svd(signs)
    dense = np.vstack([left[:, :9], right[:9].T])
    dense /= np.linalg.norm(dense, axis=1, keepdims=True).clip(1e-30)
    dense[[3, 34]] = 0
    assert np.allclose(ours[:, :9], dense * np.sign(ours[0, :9] * dense[0]))
    assert np.allclose(ours[:, 9], 1)


def test_held_out_ratings_leave_no_trace_in_the_features(frame):
    # Each rating's own value, made unique, tells where it stands among the kept ones.
    tagged = resolve("ratings", None)(path=frame.assign(rating=np.arange(len(frame)))).kept()
    held = tagged.arrays["rating"].astype(int)[held_out(len(frame), 0.5)]
    shuffled = frame.copy()
    shuffled.loc[held, "rating"] = np.random.default_rng(3).permutation(frame.rating[held])
    before, after = (load("ratings", path=data) for data in (frame, shuffled))
    assert 0.45 < len(held) / len(frame) < 0.55
    assert np.array_equal(before.features, after.features)
    assert not np.array_equal(before.pairs, after.pairs)
    assert len(before.pairs) == (~frame.rating[held].between(2, 4)).sum()
    leaky = (load("ratings", path=data, holdout=0.0).features for data in (frame, shuffled))
    assert not np.allclose(*leaky)


def test_filtering_matches_pandas(frame):
    def top(column, count):
        sizes = (
            frame[column].astype(str).value_counts().sort_index().sort_values(ascending=False, kind="stable")
        )
        return frame[column].astype(str).map({name: rank for rank, name in enumerate(sizes.index[:count])})

    ranked = pd.DataFrame(
        {"user": top("userId", 15), "item": top("movieId", 20), "rating": frame.rating}
    ).dropna()
    problem = load("ratings", path=frame, top_users=15, top_items=20, holdout=0.0, repeat=True)
    block = rounds_of(problem, 3_000)
    users = {row.tobytes(): index for index, row in enumerate(problem.features[20:])}
    for pays, wanted in ((1, ranked.rating < 2), (0, ranked.rating > 4)):
        chosen = block.expected == pays
        seen = {
            (users[x[:10].tobytes()], i)
            for x, i in zip(block.contexts[chosen], block.items[chosen], strict=True)
        }
        assert seen == set(zip(ranked.user[wanted], ranked.item[wanted], strict=True))


def reviews(frame):
    rows = frame.itertuples(index=False)
    return "".join(
        json.dumps({"user_id": str(u), "business_id": str(i), "stars": r, "text": 'So "so",\né'}) + "\n"
        for u, i, r in rows
    )


SAVERS = {
    "r.csv": lambda f, p: f.assign(timestamp=5).to_csv(p, index=False, lineterminator="\r\n"),
    "r.csv.gz": lambda f, p: f.to_csv(p, index=False),
    "shuffled.csv": lambda f, p: f.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(p),
    "german.csv": lambda f, p: p.write_text(
        "Übersicht\n\n" + f.to_csv(index=False, sep=";", decimal=","), "cp1252"
    ),
    "bare.csv": lambda f, p: f.to_csv(p, index=False, header=False, sep=";", decimal=","),
    "u.data": lambda f, p: f.assign(time=9).to_csv(p, index=False, header=False, sep="\t"),
    "ratings.dat": lambda f, p: p.write_text(
        f.assign(t=9).to_csv(index=False, header=False).replace(",", "::")
    ),
    "r.parquet": lambda f, p: f.astype({"userId": float}).to_parquet(p),
    "r.xlsx": lambda f, p: f.to_excel(p, index=False),
    "r.jsonl": lambda f, p: f.to_json(p, orient="records", lines=True),
    "review.json": lambda f, p: p.write_text(reviews(f)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_problem(frame, tmp_path, name):
    SAVERS[name](frame, tmp_path / name)
    assert load("ratings", path=tmp_path / name).fingerprint == load("ratings", path=frame).fingerprint


def test_named_columns_repeats_and_gaps(frame, tmp_path):
    extra = [frame[:1].assign(rating=frame.rating[0] + step) for step in (-0.25, 0.25, np.nan)]
    pd.concat([frame, *extra]).set_axis(["who", "what", "mark"], axis=1).to_csv(
        tmp_path / "r.csv", index=False
    )
    dataset = resolve("ratings", None)(path=tmp_path / "r.csv", user="Who", item="what", rating="mark")
    kept = dataset.kept()
    assert sorted(kept.arrays["rating"]) == sorted(frame.rating)
    assert f"empty cell: {len(frame) + 4}." in kept.facts["notes"][1]
    assert kept.facts["notes"][2].endswith("mean rating: 1.")


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda f: f.assign(rating=2 * f.rating), {}, "from 1 to 10.*Set both above and below"),
        (lambda f: f.assign(rating=5), {}, "0 below 2"),
        (
            lambda f: f.rename(columns={"rating": "mark"}),
            {},
            "no column has a usual name for the rating.*mark",
        ),
        (lambda f: f.assign(score=1), {}, "more than one column"),
        (lambda f: f, {"user": "usrId"}, "Did you mean 'userId'"),
        (
            lambda f: f.assign(rating=f.rating.astype(object).mask(f.index == 5, "good")),
            {},
            "row 7, holds 'good'",
        ),
        (lambda f: f[f.userId < 5], {}, "4 users"),
        (lambda f: f[:0], {}, "no ratings"),
        (
            lambda f: f.pivot(index="userId", columns="movieId", values="rating"),
            {},
            "no column has a usual name",
        ),
        (lambda f: f.assign(rating=1 + 4 * (f.userId % 2)), {"zipf": 1.5}, "both a low and a high"),
    ],
)
def test_bad_ratings_are_refused(frame, tmp_path, change, settings, message):
    change(frame).to_csv(tmp_path / "r.csv", index=False)
    with pytest.raises(InputError, match=message):
        load("ratings", path=tmp_path / "r.csv", **settings)


@pytest.mark.parametrize(("edition", "name"), [("25m", "r.csv"), ("1m", "ratings.dat"), ("100k", "u.data")])
def test_each_movielens_edition_reads_its_format(frame, tmp_path, monkeypatch, edition, name):
    monkeypatch.setenv("BANDITSWEEP_DATA", str(tmp_path))
    path = tmp_path / "movielens" / f"ml-{edition}" / name.replace("r.csv", "ratings.csv")
    path.parent.mkdir(parents=True)
    SAVERS[name](frame, path)
    assert np.array_equal(load("movielens", edition=edition).features, load("ratings", path=frame).features)


def test_yelp_serves_the_authors_arrays(real_data):
    users, items, entries = (
        np.load(real_data / "yelp" / f"yelp_{name}.npy")
        for name in (
            "2000users_10000items_features",
            "10000items_2000users_features",
            "2000users_10000items_entry",
        )
    )
    low = {np.hstack([users[u], items[i]]).astype(np.float32).tobytes() for u, i, sign in entries if sign < 0}
    block = rounds_of(load("yelp"), 1_000)
    assert all(context.tobytes() in low for context in block.contexts[block.expected == 1])
    assert np.mean([context.tobytes() in low for context in block.contexts[block.expected == 0]]) < 0.01
