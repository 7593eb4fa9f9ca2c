"""Figures of cost. A time is shown only if its trial ran alone, and a figure has one kind of hardware."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from banditsweep.errors import InputError, suggest
from banditsweep.results import wording
from banditsweep.results.analysis import statistics
from banditsweep.results.analysis.snapshot import Entry, by_problem
from banditsweep.results.analysis.statistics import Estimate
from banditsweep.results.figures.chart import INK, MUTED, Chart, Panel
from banditsweep.results.figures.standings import BARS, arm_families, arms_panel
from banditsweep.results.figures.style import GREY, Look, Studio, error_bars, scale

PARTS = {"choosing": ["select_seconds"], "updating": ["update_seconds"]}
PARTS["in all"] = PARTS["choosing"] + PARTS["updating"]
COSTS = {"seconds": PARTS["in all"], "gradient_steps": ["gradient_steps"]}


def machines(studio: Studio, entries: Sequence[Entry]) -> Counter[str]:
    """How many trials ran alone on each kind of hardware."""
    sizes, hardware = studio.snapshot.column("stack_size"), studio.snapshot.column("hardware")
    return Counter(
        hardware[row] for e in entries if e.spec["solo"] for row in e.done.values() if sizes[row] == 1
    )


def _timed(
    studio: Studio, entries: Sequence[Entry], hardware: str | None
) -> tuple[dict[Entry, Look], list[str], str]:
    """The entries cut down to trials whose times may be compared; by default, on the commonest hardware."""
    counts = machines(studio, entries)
    hardware = hardware or max(counts, key=counts.__getitem__, default="")
    if hardware not in counts:
        return {}, [], ""
    sizes, kinds = studio.snapshot.column("stack_size"), studio.snapshot.column("hardware")
    solo = [
        replace(
            e, done={seed: row for seed, row in e.done.items() if (sizes[row], kinds[row]) == (1, hardware)}
        )
        for e in entries
        if e.spec["solo"]
    ]
    looks, warnings = studio.legible(solo)
    said = f"Each trial ran alone on {hardware}."
    if others := sum(len(entry.done) for entry in entries) - counts[hardware]:
        said += f" Left out: {wording.count(others, 'trial')} from a stack or from other hardware."
    return looks, warnings, said


def has_steps(studio: Studio, entry: Entry) -> bool:
    """A plain class trains out of sight. Its steps are null, and in a store of format 1 they are 0."""
    steps = studio.snapshot.by_seed(entry, "gradient_steps").values()
    return bool(steps) and (all(steps) or ":" not in entry.spec["use"])


def _counted(studio: Studio, entries: Sequence[Entry]) -> tuple[dict[Entry, Look], list[str], str]:
    unknown = dict.fromkeys(entry for entry in entries if entry.done and not has_steps(studio, entry))
    names = wording.listing([*dict.fromkeys(entry.label for entry in unknown)])
    looks, warnings = studio.legible([entry for entry in entries if entry not in unknown])
    return looks, warnings, f"Left out, as their gradient steps are unknown: {names}." * bool(unknown)


def _estimate(studio: Studio, entry: Entry, columns: Sequence[str], unit: float = 1) -> Estimate:
    parts = [[*studio.snapshot.by_seed(entry, name).values()] for name in columns]
    return statistics.estimate(np.array(parts, float).sum(0) * unit)


def _microseconds(studio: Studio, entry: Entry, part: str) -> Estimate:
    return _estimate(studio, entry, PARTS[part], 1e6 / entry.rounds)


def time(studio: Studio, entries: Sequence[Entry], hardware: str | None = None) -> Chart | None:
    looks, warnings, fact = _timed(studio, entries, hardware)
    rows = list(dict.fromkeys(look.name for look in looks.values()))
    panels = []
    for members in by_problem(looks):
        traces, y = [], [rows.index(looks[entry].name) for entry in members]
        totals = [_microseconds(studio, entry, "in all") for entry in members]
        for part, opacity in (("choosing", 1), ("updating", 0.35)):
            bar = {"type": "bar", "orientation": "h", "name": part, "legendgroup": part, "width": 0.66}
            key = Look(part, MUTED, "solid", "square", 0).tint(opacity)
            traces.append(bar | {"x": [None], "y": [None], "marker": {"color": key}, "showlegend": True})
            traces.append(
                bar
                | {"x": [_microseconds(studio, entry, part).mean for entry in members], "y": y}
                | {"marker": {"color": [looks[entry].tint(opacity) for entry in members]}}
                | {"meta": {"problem": members[0].problem, "role": part}, "hovertemplate": "%{x:,.4~r} µs"}
            )
        traces[-1]["error_x"] = error_bars(totals, INK)
        reach = max(total.mean + np.nan_to_num(total.half) for total in totals)
        panels.append(Panel(members[0].problem, traces, x={"range": [0, 1.05 * float(reach)]}))
    if not panels:
        return None
    caption = "Means over seeds, with the 95% t-interval of the total."
    return Chart("time", "Time per round", caption, "µs per round", "", panels, warnings, rows, fact)


def time_by_arms(studio: Studio, entries: Sequence[Entry], hardware: str | None = None) -> Chart | None:
    looks, warnings, fact = _timed(
        studio, [e for own in arm_families(entries).values() for e in own], hardware
    )
    panels = [
        arms_panel(
            f"{title}: {part}",
            {entry: _microseconds(studio, entry, part) for entry in members},
            looks,
            timed=True,
        )
        for title, members in arm_families(list(looks)).items()
        for part in PARTS
    ]
    title = "Time against the number of arms"
    return (
        Chart("time-by-arms", title, BARS, "arms", "µs per round", panels, warnings, fact=fact)
        if panels
        else None
    )


def compute(
    studio: Studio, entries: Sequence[Entry], cost: str | None = None, hardware: str | None = None
) -> Chart | None:
    """The cost is in seconds where trials ran alone, and otherwise in gradient steps."""
    cost = cost or ("seconds" if machines(studio, entries) else "gradient_steps")
    if cost not in COSTS:
        raise InputError(f"cost: there is no cost {cost!r}. {suggest(cost, COSTS)}")
    looks, warnings, fact = (
        _timed(studio, entries, hardware) if cost == "seconds" else _counted(studio, entries)
    )
    every_seed = {(entry.problem, entry.label): entry for entry in entries}  # hardware limits only times
    panels = []
    for members in by_problem(looks):
        costs = {entry: _estimate(studio, entry, COSTS[cost]).mean for entry in members}
        regrets = {e: _estimate(studio, every_seed[e.problem, e.label], ["regret"]) for e in members}
        whole = [entry for entry in members if entry.complete]
        best = statistics.pareto_front([costs[e] for e in whole], [regrets[e].mean for e in whole])
        front = Look("the front", GREY, "solid", "circle-open", 10_000).trace(
            members[0].problem,
            "the front",
            "front",
            x=[costs[whole[i]] for i in best],
            y=[regrets[whole[i]].mean for i in best],
            mode="lines+markers",
            showlegend=True,
            hoverinfo="skip",
            hovertemplate=None,
        )
        front["line"] |= {"shape": "hv", "width": 1}
        front["marker"]["size"] = 16
        traces = [front]
        for entry in members:
            look, own = looks[entry], regrets[entry]
            point = look.trace(entry.problem, entry.label, x=[costs[entry]], y=[own.mean], mode="markers")
            point["marker"]["size"] = 9
            traces.append(point | {"error_y": error_bars([own], look.colour)})
        x, y = scale([*costs.values()]), scale([each.mean for each in regrets.values()])
        panels.append(Panel(members[0].problem, traces, x={**x, **({"dtick": 1} if x else {})}, y=y))
    if not panels:
        return None
    caption = f"{BARS} On the front, nothing is both cheaper and better."
    x_title = f"{cost.replace('_', ' ')} per trial"
    return Chart(
        "compute",
        "Regret against compute",
        caption,
        x_title,
        "cumulative regret",
        panels,
        warnings,
        fact=fact,
    )
