"""Earlier formats, read as the current one. Their files are never rewritten."""

import json
import tomllib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from banditsweep.hashing import hash_of
from banditsweep.manifest import FEATURES_LEAK, PAIRS_REPEAT
from banditsweep.measure import REGRET

_PROVENANCE = b"banditsweep.provenance"  # in a file's metadata: each hardware, with its libraries


def added_column(name: str, parquet: pq.ParquetFile, row_group: int | None) -> pa.Array | pa.ChunkedArray:
    """A column that an older file lacks, made from those that it has. Any other is a `KeyError`."""

    def read(*names: str) -> pa.Table:
        return parquet.read(names) if row_group is None else parquet.read_row_group(row_group, names)

    match name:
        case "policy_naming":  # before format 4
            return pa.nulls(len(read("status")), pa.string())
        case "policy":  # before format 4
            return pa.nulls(len(read("status")), pa.binary())
        case "seconds":  # before format 3
            return pc.add(*read("select_seconds", "update_seconds").columns)
        case "compiled":  # before format 3
            return pa.nulls(len(read("status")), pa.bool_())
        case "libraries":  # before format 2
            machines = json.loads(parquet.metadata.metadata[_PROVENANCE])
            texts = {each["hardware"]: json.dumps(each["libraries"], sort_keys=True) for each in machines}
            return pa.array([texts.get(each, "") for each in read("hardware")[0].to_pylist()], pa.string())
        case "inputs":  # before format 2, which did not record what the user's code read
            return pa.repeat("", len(read("status")))
    raise KeyError(name)


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """A `sweep.json` of any format."""
    for spec in (*manifest["variants"], *manifest["studies"]):
        spec.setdefault("choose", 1)  # before format 4
    for study in manifest["studies"]:
        if "measure" not in study:  # before format 4
            study["measure"] = REGRET._asdict()
            for point in study["points"]:
                point["value"] = point.pop("regret")
    return manifest if "id" in manifest else _from_format_1(manifest)


def _from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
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
