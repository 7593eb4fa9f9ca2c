"""The layout of `sweep.json`: the current sweep, resolved. `sweeps` writes it and `results` reads it."""

from typing import Any, NotRequired, TypedDict

# A variant's `caveats`.
PAIRS_REPEAT = "Pairs repeat, so memorising them lowers regret."
FEATURES_LEAK = "The features leak the answers: they were made from the very ratings that pay."


class VariantSpec(TypedDict):
    """One algorithm at one set of settings on one problem of one experiment: a trial for each seed."""

    experiment: str
    dataset: str  # labels
    algorithm: str
    dataset_use: str  # what the labels stand for, such as "table" and "ead"
    use: str
    dataset_revision: int
    revision: str
    caveats: list[str]  # why regret on this problem may not measure learning
    arms: int
    choose: int  # of them, in a round
    rounds: int  # after any cut to the length of the data
    dataset_settings: dict[str, Any]  # all of them, defaults included
    settings: dict[str, Any]  # likewise; the tuned ones are absent until there is a winner
    dataset_axes: list[str]  # the settings given as lists, and those tied to them
    axes: list[str]
    tuned: list[str]  # the settings that come from `study`, and those tied to them
    study: str | None
    solo: bool
    record: dict[str, int]
    seeds: list[int]
    trial_ids: list[str]  # one for each seed; empty while the study is open, or if `error` is set
    error: str | None  # why its trials fail without running: every point of its study failed


class PointSpec(TypedDict):
    """One search point at one horizon. Under successive halving a survivor has one for each rung."""

    settings: dict[str, Any]  # the tuned ones and those tied to them
    rounds: int
    trial_ids: list[str]  # one for each of the study's seeds
    value: float | None  # the mean of the study's measure; None while unfinished, or if any seed failed


class StudySpec(TypedDict):
    """The search for one algorithm on one problem."""

    name: str  # its name in `studies.log`
    experiment: str  # the first that needs it
    dataset: str
    algorithm: str
    arms: int
    choose: int
    dataset_settings: dict[str, Any]
    settings: dict[str, Any]  # the ones that are not searched
    dataset_axes: list[str]
    axes: list[str]
    space: dict[str, Any]  # each searched setting's list or range, as in a sweep file
    measure: dict[str, Any]  # the fields of a `Measure`
    sampler: str
    sampler_seed: int
    seeds: list[int]
    on_reported_seeds: bool
    rungs: list[int]  # the horizons; one without halving
    points: list[PointSpec]  # in the order asked
    skipped: int  # points that broke a constraint
    open: bool
    winner: int | None  # an index into `points`
    fallback: dict[str, Any] | None  # where all points tied, so that none won: the values that were run
    edges: list[str]  # the settings whose winning value is at an end of its range


class Manifest(TypedDict):
    id: str  # stays from run to run for as long as the same rows count for the same sweep
    content: str  # hashes the sweep, with its code and data
    outdated: dict[str, str]  # stored `inputs` that no longer match, each with the last file concerned
    last_file: NotRequired[str]  # once a later sweep has replaced it: where the store ended then
    version: str  # of banditsweep
    smoke: bool
    name: str
    source: str  # the sweep as TOML, after `--set` and `--smoke`
    device: str
    notes: list[str]  # what the run said about its data, such as a horizon cut short
    variants: list[VariantSpec]  # in the order of the file
    studies: list[StudySpec]
