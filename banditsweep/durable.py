"""Writing a local file so that a reader meets the old bytes or the new ones, whenever it is stopped."""

import os
from pathlib import Path


def write_whole(target: Path, draft: Path, data: bytes) -> None:
    """`draft` is a free name on the same file system."""
    file = draft.open("wb")
    try:
        with file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
