"""Preparing, loading and streaming data: `python -m benchmarks.data [--quick]`.

Files are generated in a temporary folder. The rows for public data need BANDITSWEEP_DATA.
"""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from banditsweep.datasets.registry import resolve
from banditsweep.errors import InputError


def write_ratings(path, count):
    """Ratings as skewed as MovieLens 25M's, in its format."""
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    columns = {
        "userId": np.sort(162_000 * rng.random(count) ** 1.8).astype(np.int32),
        "movieId": (59_000 * rng.random(count) ** 4).astype(np.int32),
        "rating": rng.integers(1, 11, count) / 2,
        "timestamp": rng.integers(10**9, 2 * 10**9, count),
    }
    pyarrow.csv.write_csv(pa.table(columns), path)


def write_reviews(path, size):
    rng = np.random.default_rng(0)
    text = json.dumps('The soup was "fine".\nNot the café, though. ' * 13)
    with path.open("w") as file:
        while file.tell() < size:
            for user, item, stars in (rng.random((10_000, 3)) ** [3, 3, 1] * [4e5, 1.5e5, 5]).astype(int):
                ids = f'"review_id":"{user * item:022}","user_id":"{user:022}","business_id":"{item:022}"'
                file.write(f'{{{ids},"stars":{stars + 1}.0,"useful":0,"text":{text},"date":"2018-07-07"}}\n')


def write_table(path, rows):
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    columns = {f"x{n}": rng.normal(size=rows).round(4) for n in range(20)}
    pyarrow.csv.write_csv(pa.table({**columns, "team": rng.choice(["a", "b", "c"], rows)}), path)


def peak_megabytes():
    if sys.platform == "linux":  # getrusage's figure there can be the parent's
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def load(use, settings):
    start = time.perf_counter()
    resolve(use, Path())(**settings).load()
    return time.perf_counter() - start, peak_megabytes()


def stream(use, settings, rounds):
    problem = resolve(use, Path())(**settings).load()
    start, done = time.process_time(), 0
    for block in problem.blocks(0):
        if (done := done + len(block.expected)) >= rounds:
            break
    return 1e6 * (time.process_time() - start) / done, peak_megabytes()


def apart(function, *arguments):
    """Run in a fresh process, so that imports and peak memory are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fiftieth of the size")
    share = 50 if parser.parse_args().quick else 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(BANDITSWEEP_CACHE=str(folder / "cache"), BANDITSWEEP_OFFLINE="1")
        print("| Data | File | First load | Peak memory | Cached load |\n|---|--:|--:|--:|--:|")
        for title, use, file, write, size, more in (
            ("{:,} ratings", "ratings", "ratings.csv", write_ratings, 25_000_000, {}),
            ("Yelp-style reviews", "ratings", "review.json", write_reviews, 10**9, {}),
            ("A table, {:,} × 21", "table", "table.csv", write_table, 500_000, {"correct_arm": "team"}),
        ):
            path = folder / file
            apart(write, path, size // share)
            print_loads(
                title.format(size // share), f"{path.stat().st_size / 1e6:,.0f} MB", use, path=path, **more
            )
            path.unlink()
        print_loads("Covertype", "11 MB", "covertype")

        rounds = 1_000_000 // share
        print(
            f"\n| Stream | µs a round | Peak memory, 10,000 rounds | {rounds:,} rounds |\n|---|--:|--:|--:|"
        )
        for use, settings in (("synthetic", {}), ("wheel", {}), ("yelp", {}), ("shuttle", {"repeat": True})):
            try:
                apart(load, use, settings)
            except InputError:
                print(f"| {use} | no data | | |")
                continue
            (_, short), (micros, long) = (apart(stream, use, settings, count) for count in (10_000, rounds))
            print(f"| {use} | {micros:.2f} | {short:,.0f} MB | {long:,.0f} MB |")


def print_loads(title, size, use, **settings):
    try:
        (first, peak), (second, _) = (apart(load, use, settings) for _ in range(2))
    except InputError:
        if settings:
            raise
        print(f"| {title} | no data | | | |")
    else:
        print(f"| {title} | {size} | {first:.1f} s | {peak:,.0f} MB | {second:.3f} s |", flush=True)


if __name__ == "__main__":
    main()
