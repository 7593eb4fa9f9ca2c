"""The store's format: its columns, and the names of its files."""

import re
import secrets
import time
import zlib

import pyarrow as pa

FORMAT = 4
MARKER = "store/_format.json"
LOCK = "store/_lock"
DAMAGED = "store/_damaged"
MANIFEST = "sweep.json"
JOURNAL = "studies.log"
REPORT = "report.html"
EARLIER = "store/_sweeps"  # the manifest and the journal of each sweep that a later one has replaced
# What a run writes at the top of the folder.
OWN_NAMES = (MANIFEST, "trials.parquet", "tuning.parquet", JOURNAL, REPORT)
IMAGES = "figures"
WITHDRAWN = "withdrawn"  # the status of a row that cancels the earlier ones of its trial
PARAMETERS = "parameters"  # the one recording that is a vector

RECORDING = pa.struct(
    [
        ("name", pa.string()),
        ("every", pa.int64()),
        ("width", pa.int64()),
        ("sketched", pa.bool_()),
        ("values", pa.list_(pa.float32())),  # [snapshots, width], row by row
    ]
)
SCALARS = pa.schema(
    [
        ("trial_id", pa.string()),
        ("status", pa.string()),
        ("error", pa.string()),
        ("diverged", pa.bool_()),
        ("rounds", pa.int64()),
        ("seed", pa.int64()),
        ("regret", pa.float64()),
        ("reward", pa.float64()),
        ("seconds", pa.float64()),
        ("select_seconds", pa.float64()),
        ("update_seconds", pa.float64()),
        ("gradient_steps", pa.int64()),
        ("compiled", pa.bool_()),
        ("stack_size", pa.int64()),  # above 1 only in trials of earlier formats, which could share a clock
        ("host", pa.string()),
        ("hardware", pa.string()),
        ("finished_at", pa.timestamp("us", tz="UTC")),
        ("settings", pa.string()),
        ("libraries", pa.string()),
        ("inputs", pa.string()),
        ("policy_naming", pa.string()),
    ]
)
SCHEMA = pa.schema(
    [
        *SCALARS,
        ("arms", pa.list_(pa.int32())),
        ("rewards", pa.list_(pa.float32())),
        ("regrets", pa.list_(pa.float32())),
        ("recordings", pa.list_(RECORDING)),
        ("policy", pa.binary()),
    ]
)

# The time of writing, a random part, and the CRC-32 of the bytes. Any other file in store/ is not ours.
FILE_NAME = re.compile(r"\d{19}-[0-9a-f]{8}-([0-9a-f]{8})\.parquet")


def new_file_name(data: bytes, last: str) -> str:
    """It sorts after `last`, whatever the clock says: the order of the files decides which rows count."""
    moment = max(time.time_ns(), int(last[:19] or 0) + 1)
    return f"{moment:019d}-{secrets.token_hex(4)}-{zlib.crc32(data):08x}.parquet"


def is_intact(name: str, data: bytes) -> bool:
    return name.endswith(f"-{zlib.crc32(data):08x}.parquet")
