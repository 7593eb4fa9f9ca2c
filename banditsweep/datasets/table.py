"""The user's own table."""

from typing import Any, Literal, Self

from pydantic import model_validator

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.problem import MAX_ARMS, Problem
from banditsweep.datasets.rewards import RESCALE_HELP
from banditsweep.datasets.rows import ORDINAL_HELP, SCALING_HELP, Rows, RowSet
from banditsweep.datasets.scaling import Scaling
from banditsweep.datasets.userfile import UserFile
from banditsweep.settings import setting

LOG_REFUSAL = (
    "action and reward describe a log of past choices, which cannot be replayed: it does not say what "
    "the other arms would have paid, so regret is unknown. Give correct_arm (the column of each row's "
    "right choice) or rewards (a column for each arm)"
)


class Table(RowSet, UserFile):
    """Your own CSV, TSV, Excel or Parquet table. A row is a round, and its other columns are the context."""

    correct_arm: str = setting("", "The column of each row's right choice, which pays 1")
    rewards: list[str] = setting([], "Or a column for each arm, with what it pays", max_length=MAX_ARMS)
    rescale_rewards: bool = setting(True, RESCALE_HELP, neutral=False)
    scaling: Scaling = setting("robust", SCALING_HELP)
    drop: list[str] = setting([], "Columns that are not features")
    categories: list[str] = setting([], "Columns to read as categories, whatever they look like")
    numbers: list[str] = setting([], "Columns to read as numbers, though they look like IDs")
    missing: list[str] = setting([], "More words that stand for an empty cell")
    spelling: Literal["check", "merge", "exact"] = setting(
        "check", "Categories that differ only in case or a final full stop: refuse, merge or keep them apart"
    )
    ordinal: bool = setting(False, ORDINAL_HELP)
    header: bool = setting(True, 'If false, the columns are called "1", "2", …')

    @model_validator(mode="before")
    @classmethod
    def _not_a_log(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.keys() & {"action", "reward"}:
            raise ValueError(LOG_REFUSAL)
        return given

    @model_validator(mode="after")
    def _one_kind_of_answer(self) -> Self:
        if bool(self.correct_arm) == bool(self.rewards):
            raise ValueError(
                "a table needs either correct_arm (the column of each row's right choice) or rewards (a "
                f"column for each arm), but has {'both' if self.rewards else 'neither'}"
            )
        if len(self.rewards) == 1:
            raise ValueError(f"rewards needs a column for each of two arms or more, not {self.rewards}")
        return self

    def used(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().used().items() if self.rewards or name != "rescale_rewards"
        }

    def load(self) -> Problem:
        def prepare() -> Prepared:
            from banditsweep.datasets.reading.tables import prepare_table

            return prepare_table(self)

        prepared = self._cached(self._fingerprint(without=("path", "encoding", "repeat")), prepare)
        # How the file was saved, and what it took to read it, are no part of the problem.
        reading = Table.model_fields.keys() - RowSet.model_fields.keys() - {"rescale_rewards"}
        fingerprint = self._fingerprint(prepared.facts["contents"], without=reading)
        return Rows(prepared, self.encoding, self.repeat, fingerprint, prepared.facts["notes"])
