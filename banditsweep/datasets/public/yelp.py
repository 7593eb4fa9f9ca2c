"""The ready-made Yelp arrays of Ban et al. (EE-Net, ICLR 2022)."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import model_validator

from banditsweep.datasets.cache import Prepared, cached
from banditsweep.datasets.pairs import REPEAT_HELP, Pairs, PairSet, pair_arrays
from banditsweep.datasets.problem import Problem
from banditsweep.datasets.public.downloads import Mirror, RawFile
from banditsweep.hashing import hash_of
from banditsweep.settings import setting

_SITES = (
    "https://raw.githubusercontent.com/banyikun/EE-Net-ICLR-2022/234593635a55cfde08a63fbf38f4a375dcd8b80f",
    "https://github.com/banyikun/EE-Net-ICLR-2022/raw/HEAD",
)
_USERS_ITEMS_ENTRIES = {
    "2000users_10000items_features": "5bf46305e85cd518abce70394de91ed57ce5bf306b64e69d08351ce38af67556",
    "10000items_2000users_features": "cc08056aa78457b5742fa956ec931948e12ab4e25b282450d2c4b96f93112c64",
    "2000users_10000items_entry": "9b3a42210f3a3f3d4d0cb55b69a4baa63a13704a1780be4956c891813ad40a9e",
}


class Yelp(PairSet):
    """Find the one low-rated (user, business) pair among high-rated ones, from 10 + 10 SVD features.

    The arrays are the EE-Net authors' own. Their features come from the very ratings that pay, and cannot be
    split from them; `ratings` on Yelp's review file has no such leak.
    """

    repeat: bool = setting(True, REPEAT_HELP, neutral=True)

    @model_validator(mode="before")
    @classmethod
    def _cannot_be_split(cls, given: Any) -> Any:
        if isinstance(given, dict) and "holdout" in given:
            raise ValueError(
                "the ready-made Yelp arrays cannot be split. For a holdout, download Yelp's review file "
                'and set use = "ratings" with its path'
            )
        return given

    def files(self) -> list[RawFile]:
        return [
            RawFile(
                f"yelp/yelp_{name}.npy",
                sha256,
                tuple(Mirror(f"{site}/data/Yelp/yelp_{name}.npy") for site in _SITES),
            )
            for name, sha256 in _USERS_ITEMS_ENTRIES.items()
        ]

    def load(self) -> Problem:
        paths = {file: file.locate() for file in self.files()}

        def prepare(_: Path) -> Prepared:
            arrays = [np.load(io.BytesIO(file.contents(path))) for file, path in paths.items()]
            return Prepared(pair_arrays(*arrays), {"contents": hash_of(*arrays)})

        prepared = cached([self._fingerprint(without=PairSet.model_fields)], prepare, [*paths.values()])
        return Pairs(prepared, self, self._fingerprint(prepared.facts["contents"]), leaks=True)
