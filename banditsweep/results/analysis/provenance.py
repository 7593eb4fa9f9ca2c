"""How the trials on show were made: on what, and under which versions."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from banditsweep.results import wording
from banditsweep.results.analysis.snapshot import Snapshot, Variant

SMOKE = "This is a smoke run: it shows that the sweep works, and its numbers mean nothing."
_NO_EFFECT = ("optuna", "ray")  # they choose and carry trials, and compute none


def machines(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Each distinct `{"hardware": …, "libraries": {name: version}}` of the reported trials."""
    hardware, libraries = snapshot.column("hardware"), snapshot.column("libraries")
    found = dict.fromkeys(
        (hardware[row], libraries[row]) for v in snapshot.variants for row in v.done.values()
    )
    return [{"hardware": model, "libraries": json.loads(versions or "{}")} for model, versions in found]


def warnings(snapshot: Snapshot, variants: Iterable[Variant]) -> list[str]:
    """What must travel with any table of these variants."""
    return [SMOKE] * snapshot.manifest["smoke"] + mixed_versions(snapshot, variants)


def mixed_versions(snapshot: Snapshot, variants: Iterable[Variant]) -> list[str]:
    libraries, inputs = snapshot.column("libraries"), snapshot.column("inputs")
    versions: dict[str, set[str]] = defaultdict(set)
    for ours, theirs in {(libraries[row], inputs[row]) for v in variants for row in v.done.values()}:
        packages = json.loads(theirs or "{}").get("packages", {}) | json.loads(ours or "{}")
        for name, version in packages.items():
            versions[name].add(version)
    mixed = [
        f"{name} {wording.listing(sorted(found), 4, ' and ')}"
        for name, found in sorted(versions.items())
        if len(found) > 1 and name not in _NO_EFFECT
    ]
    if not mixed:
        return []
    return [f"These trials mix library versions: {'; '.join(mixed)}. --redo computes them alike."]
