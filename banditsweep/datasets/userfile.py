"""What the problems that read the user's own file have in common."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator

from banditsweep.datasets.cache import Prepared, cached
from banditsweep.datasets.problem import DataSet
from banditsweep.errors import InputError, suggest
from banditsweep.settings import setting

LIBSVM = (".svm", ".libsvm")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def ending_of(source: Any) -> str:
    """That of a file's format, in lower case; "" for a DataFrame."""
    path = Path(str(source).lower() if isinstance(source, str | Path) else "")
    return (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix


def _path_or_frame(value: Any) -> Any:
    pandas = sys.modules.get("pandas")  # whoever has a DataFrame has imported it
    if pandas and isinstance(value, pandas.DataFrame):
        return value
    if isinstance(value, str | Path):
        return str(value)
    raise ValueError("it must be a file's path or, from Python, a pandas DataFrame")


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else "DataFrame of {:,} × {:,}".format(*value.shape)


class UserFile(DataSet):
    path: Annotated[str, PlainValidator(_path_or_frame), PlainSerializer(_shown, when_used="json")] = setting(
        ..., "The file, relative to the sweep file; from Python, a DataFrame will do"
    )
    decimal: Literal["", ".", ","] = setting("", "The decimal mark, where the numbers leave it in doubt")
    charset: str = setting("", "A text file's character set, if not Unicode or Windows-1252")
    sheet: str = setting("", "A workbook's sheet, where several could be meant")

    def check_path(self) -> Path:
        path = Path(self.path)
        if not path.is_file():
            near = suggest(path.name, [other.name for other in path.parent.glob("*") if other.is_file()])
            hint = near if near.startswith("Did") else "A path is relative to the sweep file."
            raise InputError(f"{path} is not a file. {hint}")
        return path

    def _cached(self, recipe: str, prepare: Callable[[], Prepared]) -> Prepared:
        """What `prepare` gives, kept under `recipe` and the file's contents. DataFrames are not kept."""
        if not isinstance(self.path, str):
            return prepare()
        path = self.check_path()
        return cached([recipe, path.suffixes[-2:]], lambda _: prepare(), [path])
