"""The public classification sets. A class is an arm, in sorted order, and the right one pays 1."""

import io
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from banditsweep.datasets.cache import Prepared, cached
from banditsweep.datasets.problem import Problem
from banditsweep.datasets.public.downloads import Mirror, RawFile
from banditsweep.datasets.public.images import deskew
from banditsweep.datasets.rows import ORDINAL_HELP, SCALING_HELP, Rows, RowSet, encode_categories
from banditsweep.datasets.scaling import Scaling
from banditsweep.hashing import hash_of
from banditsweep.settings import setting

Labelled = tuple[np.ndarray, np.ndarray]  # features [rows, features] and classes [rows]


class Classification(RowSet):
    raw: ClassVar[tuple[RawFile, ...]] = ()

    @abstractmethod
    def parse(self, *contents: bytes) -> Labelled:
        """Unscaled features and classes, from the bytes of each of `raw`."""

    def raw_rows(self, *contents: bytes) -> dict[str, Any]:
        """For `Preprocessing`, where a raw row is other than the list of its features."""
        return {}

    def files(self) -> list[RawFile]:
        return list(self.raw)

    def load(self) -> Problem:
        paths = [file.locate() for file in self.raw]

        def prepare(_: Path) -> Prepared:
            contents = list(map(RawFile.contents, self.raw, paths))
            features, classes = self.parse(*contents)
            arms, labels = np.unique(classes, return_inverse=True)
            raw = self.raw_rows(*contents) or {"shape": [features.shape[1]]}
            facts = {"arms": [str(arm) for arm in arms], "contents": hash_of(features, labels)}
            return self.prepared(features, labels.astype(np.int16), facts, raw)

        prepared = cached([self._fingerprint(without=("encoding", "repeat"))], prepare, paths)
        return Rows(prepared, self.encoding, self.repeat, self._fingerprint(prepared.facts["contents"]))


def _uci(name: str, sha256: str, folder: str, archive: str, packing: str = "", *mirrors: str) -> RawFile:
    site, served = "https://archive.ics.uci.edu", name.partition("/")[2] + packing
    direct = Mirror(f"{site}/ml/machine-learning-databases/{folder}/{served}")
    zipped = Mirror(f"{site}/static/public/{archive}.zip", member=served)
    return RawFile(name, sha256, (direct, zipped, *map(Mirror, mirrors)))


def _mnist(name: str, sha256: str) -> RawFile:
    sites = ("https://ossci-datasets.s3.amazonaws.com", "https://storage.googleapis.com/cvdf-datasets")
    return RawFile(f"mnist/{name}", sha256, tuple(Mirror(f"{site}/mnist/{name}.gz") for site in sites))


def _cells(data: bytes, dtype: type, delimiter: str | None = ",") -> np.ndarray:
    return np.loadtxt(io.BytesIO(data), dtype, delimiter=delimiter)


class Shuttle(Classification):
    """Statlog Shuttle: 58,000 rows, 9 features, 7 arms, of which one is right in 79% of rounds."""

    raw = (
        _uci(
            "shuttle/shuttle.trn",
            "87b24ee9fb5137e1d417659cf905d84d0e15342bbaa60770f1ae83da1a38200a",
            "statlog/shuttle",
            "148/statlog+shuttle",
            ".Z",
        ),
        _uci(
            "shuttle/shuttle.tst",
            "f776934a628d9b94c482cb058a76ddaa63823e0f74aec065813c9dff3b89d661",
            "statlog/shuttle",
            "148/statlog+shuttle",
        ),
    )

    def parse(self, *contents: bytes) -> Labelled:
        cells = np.concatenate([_cells(data, np.int32, None) for data in contents])
        return cells[:, :-1], cells[:, -1]


class Mushroom(Classification):
    """UCI Mushroom: 8,124 rows, 22 categories (117 features one-hot), 2 arms: edible and poisonous."""

    ordinal: bool = setting(False, ORDINAL_HELP)

    raw = (
        _uci(
            "mushroom/agaricus-lepiota.data",
            "e65d082030501a3ebcbcd7c9f7c71aa9d28fdfff463bf4cf4716a3fe13ac360e",
            "mushroom",
            "73/mushroom",
        ),
    )

    def parse(self, *contents: bytes) -> Labelled:
        classes, *columns = _cells(contents[0], str).T
        coded = (np.unique(column, return_inverse=True) for column in columns)
        features = [encode_categories(codes, len(values), self.ordinal) for values, codes in coded]
        return np.hstack(features, dtype=np.int32), classes

    def raw_rows(self, *contents: bytes) -> dict[str, Any]:
        columns = enumerate(_cells(contents[0], str).T[1:], 1)
        named = [{"name": str(place), "categories": np.unique(column).tolist()} for place, column in columns]
        unnamed = [str(place) for place in range(len(named) + 1)]  # the class comes first
        read = {"ordinal": self.ordinal, "spelling": "merge", "missing": [], "decimal": "."}
        return {"columns": named, "unnamed": unnamed} | read


class Letter(Classification):
    """UCI Letter Recognition: 20,000 rows, 16 features, 26 arms."""

    raw = (
        _uci(
            "letter/letter-recognition.data",
            "2b89f3602cf768d3c8355267d2f13f2417809e101fc2b5ceee10db19a60de6e2",
            "letter-recognition",
            "59/letter+recognition",
        ),
    )

    def parse(self, *contents: bytes) -> Labelled:
        cells = _cells(contents[0], str)
        return cells[:, 1:].astype(np.int32), cells[:, 0]


class Magic(Classification):
    """MAGIC Gamma Telescope: 19,020 rows, 10 features, 2 arms."""

    raw = (
        _uci(
            "magic/magic04.data",
            "e9314b7ebd4b4b59a3b3d65f7316663963777b16a46786877651dbbaa640b36a",
            "magic",
            "159/magic+gamma+telescope",
        ),
    )

    def parse(self, *contents: bytes) -> Labelled:
        cells = _cells(contents[0], str)
        return cells[:, :-1].astype(np.float64), cells[:, -1]


class Covertype(Classification):
    """UCI Covertype: 581,012 rows, 54 features, 7 arms."""

    raw = (
        _uci(
            "covertype/covtype.data",
            "0a9371cef7c964b5475d6053cc3e0894a5aa6f65ad1ed3ecb01c45aa96217945",
            "covtype",
            "31/covertype",
            ".gz",
            "https://ndownloader.figshare.com/files/5976039",
        ),
    )

    def parse(self, *contents: bytes) -> Labelled:
        cells = _cells(contents[0], np.int16)
        return cells[:, :-1], cells[:, -1]


class Mnist(Classification):
    """MNIST's training images: 60,000 rows, 784 pixels, 10 arms."""

    scaling: Scaling = setting("max", SCALING_HELP)
    deskew: bool = setting(False, "Centre each digit and shear it upright, before scaling")

    raw = (
        _mnist("train-images-idx3-ubyte", "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"),
        _mnist("train-labels-idx1-ubyte", "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"),
    )

    def parse(self, *contents: bytes) -> Labelled:
        images, labels = contents
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
        return (deskew(pixels) if self.deskew else pixels).reshape(-1, 28 * 28), np.frombuffer(
            labels, np.uint8, offset=8
        )

    def raw_rows(self, *contents: bytes) -> dict[str, Any]:
        return {"shape": [28, 28], "deskew": self.deskew}


class Digits(Classification):
    """scikit-learn's 8 × 8 handwritten digits: 1,797 rows, 64 features, 10 arms. No download."""

    def parse(self, *contents: bytes) -> Labelled:
        from sklearn.datasets import load_digits

        return load_digits(return_X_y=True)

    def raw_rows(self, *contents: bytes) -> dict[str, Any]:
        return {"shape": [8, 8]}


class BreastCancer(Classification):
    """scikit-learn's Wisconsin breast cancer set: 569 rows, 30 features, 2 arms. No download."""

    def parse(self, *contents: bytes) -> Labelled:
        from sklearn.datasets import load_breast_cancer

        return load_breast_cancer(return_X_y=True)
