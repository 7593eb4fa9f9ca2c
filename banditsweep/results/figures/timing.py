"""Figures of cost. A figure has one kind of hardware, and marks the times that are not comparable."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from banditsweep.errors import InputError, suggest
from banditsweep.results import wording
from banditsweep.results.analysis import statistics
from banditsweep.results.analysis.snapshot import Entry, by_problem
from banditsweep.results.analysis.statistics import Estimate
from banditsweep.results.figures.chart import INK, MUTED, Chart, Panel, Trace
from banditsweep.results.figures.standings import BARS, arm_families, arms_panel
from banditsweep.results.figures.style import GREY, Look, Studio, error_bars, scale

PARTS = {"choosing": "select_seconds", "updating": "update_seconds", "in all": "seconds"}
COSTS = ("seconds", "gradient_steps")
MARK = "‡"
PYTHON_LOOP = f"{MARK} ran in the Python loop, so its time is not comparable with a compiled algorithm's."


def _timed_rows(studio: Studio, entries: Sequence[Entry]) -> list[int]:
    """The rows of the store whose times may be shown together.

    A trial of an earlier format (`compiled` is null) ran on a slower engine, so it is never set beside a
    later one. If it shared its clock with others (`stack_size` is above 1), it has no time of its own.
    """
    sizes, compiled = studio.snapshot.column("stack_size"), studio.snapshot.column("compiled")
    rows = [row for entry in entries for row in entry.done.values() if sizes[row] == 1]
    return [row for row in rows if compiled[row] is not None] or rows


def machines(studio: Studio, entries: Sequence[Entry]) -> Counter[str]:
    """How many trials were timed on each kind of hardware."""
    hardware = studio.snapshot.column("hardware")
    return Counter(hardware[row] for row in _timed_rows(studio, entries))


def _timed(
    studio: Studio, entries: Sequence[Entry], hardware: str | None
) -> tuple[dict[Entry, Look], list[str], str]:
    """The entries cut down to trials whose times may be compared; by default, on the commonest hardware."""
    counts = machines(studio, entries)
    hardware = hardware or max(counts, key=counts.__getitem__, default="")
    kinds = studio.snapshot.column("hardware")
    kept = {row for row in _timed_rows(studio, entries) if kinds[row] == hardware}
    looks, warnings = studio.legible(
        [replace(e, done={seed: row for seed, row in e.done.items() if row in kept}) for e in entries]
    )
    if marked := {look.name for entry, look in looks.items() if _is_in_python(studio, entry)}:
        looks = {
            e: replace(look, name=look.name + f" {MARK}" * (look.name in marked)) for e, look in looks.items()
        }
        warnings.append(PYTHON_LOOP)
    said = f"Timed on {hardware}."
    if others := sum(len(entry.done) for entry in entries) - counts[hardware]:
        said += f" Left out: {wording.count(others, 'trial')} from other hardware or from an earlier version."
    return looks, warnings, said


def _is_in_python(studio: Studio, entry: Entry) -> bool:
    return False in studio.snapshot.by_seed(entry, "compiled").values()


def _is_split(studio: Studio, entry: Entry) -> bool:
    """Whether its choosing and updating were timed apart."""
    return None not in studio.snapshot.by_seed(entry, "select_seconds").values()


def has_steps(studio: Studio, entry: Entry) -> bool:
    """A plain class trains out of sight. Its steps are null, and in a store of format 1 they are 0."""
    steps = studio.snapshot.by_seed(entry, "gradient_steps").values()
    return bool(steps) and (all(steps) or ":" not in entry.spec["use"])


def _counted(studio: Studio, entries: Sequence[Entry]) -> tuple[dict[Entry, Look], list[str], str]:
    unknown = dict.fromkeys(entry for entry in entries if entry.done and not has_steps(studio, entry))
    names = wording.listing([*dict.fromkeys(entry.label for entry in unknown)])
    looks, warnings = studio.legible([entry for entry in entries if entry not in unknown])
    return looks, warnings, f"Left out, as their gradient steps are unknown: {names}." * bool(unknown)


def _estimate(studio: Studio, entry: Entry, column: str, unit: float = 1) -> Estimate:
    return statistics.estimate(np.array([*studio.snapshot.by_seed(entry, column).values()], float) * unit)


def _microseconds(studio: Studio, entry: Entry, part: str) -> Estimate:
    return _estimate(studio, entry, PARTS[part], 1e6 / entry.rounds)


def time(studio: Studio, entries: Sequence[Entry], hardware: str | None = None) -> Chart | None:
    looks, warnings, fact = _timed(studio, entries, hardware)
    rows = list(dict.fromkeys(look.name for look in looks.values()))
    is_split = all(_is_split(studio, entry) for entry in looks)
    panels = []
    for members in by_problem(looks):
        traces: list[Trace] = []
        problem, y = members[0].problem, [rows.index(looks[entry].name) for entry in members]
        totals = [_microseconds(studio, entry, "in all") for entry in members]
        hatching = {"shape": ["/" * _is_in_python(studio, entry) for entry in members], "solidity": 0.6}
        for part, opacity in ({"choosing": 1, "updating": 0.35} if is_split else {"in all": 0.75}).items():
            bar = {"type": "bar", "orientation": "h", "name": part, "legendgroup": part, "width": 0.66}
            key = Look(part, MUTED, "solid", "square", 0).tint(opacity)
            traces.append(bar | {"x": [None], "y": [None], "marker": {"color": key}, "showlegend": is_split})
            traces.append(
                bar
                | {"x": [_microseconds(studio, entry, part).mean for entry in members], "y": y}
                | {
                    "marker": {
                        "color": [looks[entry].tint(opacity) for entry in members],
                        "pattern": hatching,
                    }
                }
                | {"meta": {"problem": problem, "role": part}, "hovertemplate": "%{x:,.4~r} µs"}
            )
        traces[-1]["error_x"] = error_bars(totals, INK)
        # Times differ a hundredfold, so the shortest bars can be read only from their numbers.
        ends = [float(total.mean + np.nan_to_num(total.half)) for total in totals]
        traces.append(
            {"type": "scatter", "mode": "text", "x": ends, "y": y, "textposition": "middle right"}
            | {"text": [f" {wording.number(total.mean)}" for total in totals], "textfont": {"color": MUTED}}
            | {"meta": {"problem": problem, "role": "remark"}, "hoverinfo": "skip", "cliponaxis": False}
        )
        panels.append(Panel(problem, traces, x={"range": [0, 1.25 * max(ends)]}))
    if not panels:
        return None
    caption = "Choosing and updating: means over seeds, with the 95% t-interval of the total."
    return Chart("time", "Time per round", caption, "µs per round", "", panels, warnings, rows, fact)


def time_by_arms(studio: Studio, entries: Sequence[Entry], hardware: str | None = None) -> Chart | None:
    looks, warnings, fact = _timed(
        studio, [e for own in arm_families(entries).values() for e in own], hardware
    )
    is_split = all(_is_split(studio, entry) for entry in looks)
    panels = [
        arms_panel(
            f"{title}: {part}" if is_split else title,
            {entry: _microseconds(studio, entry, part) for entry in members},
            looks,
            timed=True,
        )
        for title, members in arm_families(list(looks)).items()
        for part in (PARTS if is_split else ["in all"])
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
    """The cost is in seconds where trials have times of their own, and otherwise in gradient steps."""
    cost = cost or ("seconds" if machines(studio, entries) else "gradient_steps")
    if cost not in COSTS:
        raise InputError(f"cost: there is no cost {cost!r}. {suggest(cost, COSTS)}")
    looks, warnings, fact = (
        _timed(studio, entries, hardware) if cost == "seconds" else _counted(studio, entries)
    )
    every_seed = {(entry.problem, entry.label): entry for entry in entries}  # hardware limits only times
    panels = []
    for members in by_problem(looks):
        costs = {entry: _estimate(studio, entry, cost).mean for entry in members}
        regrets = {e: _estimate(studio, every_seed[e.problem, e.label], "regret") for e in members}
        whole = [entry for entry in members if entry.complete]
        if cost == "seconds":  # a time from the Python loop neither beats a compiled one nor loses to it
            whole = [entry for entry in whole if not _is_in_python(studio, entry)] or whole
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
    if cost == "seconds" and len({_is_in_python(studio, entry) for entry in looks}) > 1:
        caption += f" It leaves out those marked {MARK}."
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
