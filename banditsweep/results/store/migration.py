"""Format 1, read as the current format. Its files are never rewritten."""

import json
import tomllib
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from banditsweep.hashing import hash_of
from banditsweep.manifest import FEATURES_LEAK, PAIRS_REPEAT

ADDED_COLUMNS = ("libraries", "inputs")
_PROVENANCE = b"banditsweep.provenance"  # in a file's metadata: each hardware, with its libraries


def added_column(name: str, parquet: pq.ParquetFile, row_group: int | None) -> pa.Array:
    """What a file of format 1 lacks. Nothing is known of its trials' inputs."""
    rows = (
        parquet.read(["hardware"]) if row_group is None else parquet.read_row_group(row_group, ["hardware"])
    )
    machines = json.loads(parquet.metadata.metadata[_PROVENANCE]) if name == "libraries" else []
    texts = {each["hardware"]: json.dumps(each["libraries"], sort_keys=True) for each in machines}
    return pa.array([texts.get(hardware, "") for hardware in rows["hardware"].to_pylist()], pa.string())


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """A `sweep.json` of either format."""
    if "id" in manifest:
        return manifest
    content = hash_of([manifest[key] for key in ("name", "source", "device")])[:16]
    for variant in manifest["variants"]:
        is_ratings = variant["dataset_use"] in ("yelp", "movielens", "ratings")
        leaks = is_ratings and not variant["dataset_settings"].get("holdout")
        caveats = [PAIRS_REPEAT] * is_ratings + [FEATURES_LEAK] * leaks
        variant |= {"revision": "1", "dataset_revision": 1, "caveats": caveats}
    for study in manifest["studies"]:
        sweep = tomllib.loads(manifest["source"])
        own = sweep.get("experiments", {}).get(study["experiment"], {})
        tuning = sweep.get("tuning", {}) | own.get("tuning", {})
        study |= {"sampler_seed": tuning.get("sampler_seed", 0), "fallback": None}
    return manifest | {"id": content, "content": content, "version": "0.1.0", "smoke": False, "outdated": {}}
