"""Output folders made by hand, whose every number the tests know."""

import json
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from banditsweep import __version__
from banditsweep.measure import REGRET
from banditsweep.outcome import Outcome, Recording
from banditsweep.results.results import Results
from banditsweep.results.store import Folder, Machine, Writer, layout
from banditsweep.results.tables.trials import write_tables

LABELS = ["<script>alert(1)</script>", "=1+1", "a_b%", "O'Brien", r'[x] & {y} \z "q" #1 ~^$|*', "ε-greedy"]


def outcome(rng, rounds, miss, arms=4):
    """A learner that misses with a falling chance, `miss` on average."""
    missed = rng.random(rounds) < miss * np.linspace(1.2, 0.8, rounds)
    regrets = (missed * rng.choice([0.25, 1.0], rounds)).astype(np.float32)
    rewards = 1 - regrets
    choosing, updating = rounds * arms * 1e-6 * rng.uniform(1, 1.2) / miss, rounds * 1e-5 * rng.uniform(1, 2)
    return Outcome(
        regret=float(regrets.sum(dtype=np.float64)),
        reward=float(rewards.sum(dtype=np.float64)),
        seconds=choosing + updating,
        select_seconds=choosing,
        update_seconds=updating,
        gradient_steps=int(rounds * (1 - miss)),
        arms=rng.integers(arms, size=rounds, dtype=np.int32),
        rewards=rewards,
        regrets=regrets,
    )


class Sweep:
    def __init__(self, out, name="handmade"):
        self.folder = Folder(out)
        self.manifest = {"name": name, "source": "rounds = 1", "device": "cpu", "notes": []}
        self.manifest |= {"variants": [], "studies": [], "id": "0", "content": "0", "outdated": {}}
        self.manifest |= {"version": __version__, "smoke": False}
        self.outcomes = {}
        self._waiting = []

    def trial(self, key, seed, rounds, miss, arms=4, hardware="Abacus", **changes):
        trial_id = f"{zlib.crc32(repr(key).encode()):08x}{seed:08x}"
        if trial_id not in self.outcomes:
            made = outcome(np.random.default_rng(int(trial_id, 16)), rounds, miss, arms)
            made = Outcome(**changes) if changes.get("error") else made
            for name, value in changes.items():
                setattr(made, name, value)
            self.outcomes[trial_id] = made
            self._waiting.append((trial_id, seed, rounds, Machine("desk", hardware, '{"numpy": "2.0"}')))
        return trial_id

    def add(self, algorithm, miss=0.3, *, failed=(), missing=(), compiled=True, hardware="Abacus", **spec):
        """One variant. `hardware` may be a function of the seed."""
        variant = {
            "experiment": "main",
            "dataset": "toy",
            "algorithm": algorithm,
            "dataset_use": "synthetic",
            "use": algorithm,
            "caveats": [],
            "arms": 4,
            "rounds": 300,
            "dataset_settings": {},
            "settings": {},
            "dataset_axes": [],
            "axes": [],
            "tuned": [],
            "study": None,
            "solo": False,
            "record": {},
            "seeds": [0, 1, 2, 3, 4],
            "trial_ids": [],
            "error": None,
            **spec,
        }
        key = [value for name, value in variant.items() if name not in ("experiment", "seeds")]
        for seed in variant["seeds"] if not variant["error"] else ():
            if seed in missing:
                variant["trial_ids"] = [
                    *variant["trial_ids"],
                    f"missing-{len(self.manifest['variants'])}-{seed}",
                ]
                continue
            changes = {"error": "ValueError: <b>broken</b>"} if seed in failed else {"compiled": compiled}
            if not variant["solo"]:
                changes |= {"select_seconds": None, "update_seconds": None}
            if variant["record"] and seed not in failed:
                rng = np.random.default_rng([seed, len(self.manifest["variants"])])
                changes["recordings"] = {
                    name: Recording(
                        every, _walk(rng, variant["rounds"] // every, 6 if name == "parameters" else 1)
                    )
                    for name, every in variant["record"].items()
                }
            machine = hardware(seed) if callable(hardware) else hardware
            made = self.trial(key, seed, variant["rounds"], miss, variant["arms"], machine, **changes)
            variant["trial_ids"] = [*variant["trial_ids"], made]
        self.manifest["variants"].append(variant)
        return variant

    def tune(self, algorithm, points, miss, dataset="toy", sampler="grid", **spec):
        """A finished study over `points`, and its winner's variant. Where `miss` is None, they diverge."""
        name, seeds, asked = f"{algorithm} on {dataset}", [1_000_000, 1_000_001], []
        for point in points:
            rate = miss(**point)
            changes = {} if rate else {"error": "diverged", "diverged": True}
            ids = [self.trial((name, point), seed, 100, rate or 1, **changes) for seed in seeds]
            regret = float(np.mean([self.outcomes[i].regret for i in ids])) if rate else None
            asked.append({"settings": point, "rounds": 100, "trial_ids": ids, "value": regret})
        winner = min(
            range(len(asked)), key=lambda i: np.inf if asked[i]["value"] is None else asked[i]["value"]
        )
        space = {key: list(dict.fromkeys(point[key] for point in points)) for key in points[0]}
        self.manifest["studies"].append(
            {
                "name": name,
                "experiment": spec.get("experiment", "main"),
                "dataset": dataset,
                "algorithm": algorithm,
            }
            | {"arms": 4, "dataset_settings": {}, "settings": {"width": 8}, "dataset_axes": [], "axes": []}
            | {"measure": REGRET._asdict()}
            | {"space": space, "sampler": sampler, "seeds": seeds, "on_reported_seeds": False, "rungs": [100]}
            | {"points": asked, "skipped": 0, "open": False, "winner": winner, "edges": [], "fallback": None}
        )
        won = points[winner]
        return self.add(
            algorithm,
            miss(**won),
            dataset=dataset,
            settings={"width": 8, **won},
            tuned=[*won],
            study=name,
            **spec,
        )

    def regrets(self, variant, at=None):
        """By seed, for those that finished."""
        made = {
            seed: self.outcomes.get(i) for seed, i in zip(variant["seeds"], variant["trial_ids"], strict=True)
        }
        return {seed: sum(map(float, o.regrets[:at])) for seed, o in made.items() if o and not o.error}

    def flush(self):
        with Writer(self.folder) as writer:
            for trial_id, seed, rounds, machine in self._waiting:
                writer.add(trial_id, self.outcomes[trial_id], seed=seed, rounds=rounds, machine=machine)
        self._waiting = []

    def flush_as_format_2(self, stack_size=1):
        """Store the trials added since the last flush as that format did. They must be `solo` ones."""
        before = set(self.folder.files())
        self.flush()
        for file in set(self.folder.files()) - before:
            table = pq.read_table(file).drop_columns(["seconds", "compiled", "stack_size"])
            sink = pa.BufferOutputStream()
            pq.write_table(table.append_column("stack_size", pa.repeat(stack_size, len(table))), sink, 3)
            Path(file).unlink()
            data = sink.getvalue().to_pybytes()
            self.folder.write(f"store/{layout.new_file_name(data, self.folder.last_file())}", data)

    def save(self):
        self.flush()
        self.folder.write("sweep.json", json.dumps(self.manifest).encode())
        write_tables(self.folder)
        return Results(self.folder.root)


def _walk(rng, snapshots, width):
    return (rng.normal(size=(snapshots, width)).cumsum(0) + np.arange(snapshots)[:, None]).astype(np.float32)


def everything(out):
    """A sweep that allows every figure, with a failed seed, a missing one and awkward labels."""
    sweep = Sweep(out, "<i>all</i>")
    grid = [{"beta": beta, "zeta": zeta} for beta in (0.01, 0.1, 1.0) for zeta in (0.1, 1.0, 10.0)]
    for dataset in ("toy", "O'Hare <b>"):
        sweep.add("random", 0.8, dataset=dataset)
        sweep.tune(
            "ead",
            grid,
            lambda beta, zeta: None if beta * zeta == 10 else 0.1 + beta / 2 + zeta / 100,
            dataset,
        )
        for i, label in enumerate(LABELS):
            sweep.add(label, 0.12 + 0.02 * i, dataset=dataset, failed=[2] * (i == 1), missing=[4] * (i == 2))
    for arms in (4, 8, 16):
        for name, miss in (("ead", 0.1), ("linucb", 0.2), ("lints", 0.15)):
            problem = {"arms": arms, "dataset_settings": {"arms": arms}, "dataset_axes": ["arms"]}
            sweep.add(name, miss + arms / 100, experiment="timing", solo=True, **problem)
    for beta in (0.01, 0.1, 1.0):
        for width in (8, 16):
            settings = {"beta": beta, "alpha": beta / 100, "width": width, "init_seed": 0}
            axes = {"axes": ["beta", "width", "alpha"], "record": {"parameters": 50, "sigma": 100}}
            sweep.add("ead", 0.1 + beta / 4 + 1 / width, experiment="noise", settings=settings, **axes)
    return sweep, sweep.save()
