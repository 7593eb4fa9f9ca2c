"""The user's own table."""

from typing import Any, Literal, Self

from pydantic import model_validator

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.problem import MAX_ARMS
from banditsweep.datasets.rewards import RESCALE_HELP
from banditsweep.datasets.rows import ORDINAL_HELP, SCALING_HELP, Rows, RowSet
from banditsweep.datasets.scaling import Scaling
from banditsweep.datasets.userfile import LIBSVM, UserFile, ending_of
from banditsweep.settings import setting

ANSWERS = ("correct_arm", "correct_arms", "rewards")
LOG_REFUSAL = (
    "action and reward describe a log of past choices, which cannot be replayed: it does not say what "
    "the other arms would have paid, so regret is unknown. Give correct_arm (the column of each row's "
    "right choice) or rewards (a column for each arm)"
)


class Tabular(RowSet):
    """How a table's columns become arms and features, wherever it comes from."""

    correct_arm: str = setting("", "The column of each row's right choice, which pays 1")
    correct_arms: str = setting("", "Or a column that lists several right choices, each paying 1", neutral="")
    separator: str = setting("", "What stands between correct_arms, where that is in doubt", neutral="")
    rewards: list[str] = setting([], "Or a column for each arm, with what it pays", max_length=MAX_ARMS)
    rescale_rewards: bool = setting(True, RESCALE_HELP, neutral=False)
    scaling: Scaling = setting("robust", SCALING_HELP)
    drop: list[str] = setting([], "Columns that are not features")
    categories: list[str] = setting([], "Columns to read as categories, whatever they look like")
    numbers: list[str] = setting([], "Columns to read as numbers, though they look like IDs")
    text: list[str] = setting([], "Columns of free text, read by TF-IDF and a truncated SVD", neutral=[])
    text_components: int = setting(64, "The features that each of those gives", ge=1, le=1_000, neutral=64)
    missing: list[str] = setting([], "More words that stand for an empty cell")
    spelling: Literal["check", "merge", "exact"] = setting(
        "check", "Categories that differ only in case or a final full stop: refuse, merge or keep them apart"
    )
    ordinal: bool = setting(False, ORDINAL_HELP)

    @model_validator(mode="before")
    @classmethod
    def _not_a_log(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.keys() & {"action", "reward"}:
            raise ValueError(LOG_REFUSAL)
        return given

    @model_validator(mode="after")
    def _one_kind_of_answer(self) -> Self:
        if len(given := [key for key in ANSWERS if getattr(self, key)]) > 1:
            raise ValueError(f"{' and '.join(given)} each say what pays. Keep one")
        if self.separator and not self.correct_arms:
            raise ValueError("separator is what stands between correct_arms. Set that too, or remove it")
        return self

    def roles(self) -> dict[str, list[str]]:
        """The columns that each setting names, with the answers first."""
        named = {key: getattr(self, key) for key in (*ANSWERS, "drop", "categories", "numbers", "text")}
        return {key: [names] if isinstance(names, str) else names for key, names in named.items() if names}

    def used(self) -> dict[str, Any]:
        idle = ["rescale_rewards"] * (not self.rewards) + ["text", "text_components"] * (not self.text)
        idle += ["correct_arms", "separator"] * (not self.correct_arms)
        return {name: value for name, value in super().used().items() if name not in idle}


class Table(Tabular, UserFile):
    """Your own CSV, Excel, Parquet, ARFF, LIBSVM or npz table. A row is a round."""

    header: bool = setting(True, 'If false, the columns are called "1", "2", …')

    @model_validator(mode="after")
    def _has_answers(self) -> Self:
        if not self.roles().keys() & ANSWERS and ending_of(self.path) not in LIBSVM:
            raise ValueError(
                "a table needs either correct_arm (the column of each row's right choice), correct_arms (one "
                "that lists several) or rewards (a column for each arm), but has neither"
            )
        return self

    def load(self) -> Rows:
        def prepare() -> Prepared:
            from banditsweep.datasets.reading.tables import prepare_table

            return prepare_table(self)

        prepared = self._cached(self._fingerprint(without=("path", "encoding", "repeat")), prepare)
        # How the file was saved, and what it took to read it, are no part of the problem.
        reading = Table.model_fields.keys() - RowSet.model_fields.keys() - {"rescale_rewards"}
        fingerprint = self._fingerprint(prepared.facts["contents"], without=reading)
        return Rows(prepared, self.encoding, self.repeat, fingerprint, prepared.facts["notes"])
