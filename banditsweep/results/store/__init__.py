"""The store: every trial ever finished in an output folder, in immutable Parquet files."""

from banditsweep.machine import Machine
from banditsweep.results.store.folder import Folder
from banditsweep.results.store.place import StoreError
from banditsweep.results.store.writer import Writer

__all__ = ["Folder", "Machine", "StoreError", "Writer"]
