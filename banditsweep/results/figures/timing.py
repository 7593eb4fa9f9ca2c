"""Figures of cost. A figure has one kind of hardware, and marks the times that are not comparable."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from banditsweep.errors import InputError, suggest
from banditsweep.results import wording
from banditsweep.results.analysis import statistics
from banditsweep.results.analysis.snapshot import Variant, by_problem
from banditsweep.results.analysis.statistics import Estimate
from banditsweep.results.figures.chart import INK, MUTED, Chart, Panel, Trace
from banditsweep.results.figures.style import GREY, Look, Studio, error_bars, scale
from banditsweep.results.figures.trends import BARS, families, panel

PARTS = {"choosing": "select_seconds", "updating": "update_seconds", "in all": "seconds"}
COSTS = ("seconds", "gradient_steps")
MARK = "‡"
PYTHON_LOOP = f"{MARK} ran in the Python loop, so its time is not comparable with a compiled algorithm's."


def _timed_rows(studio: Studio, variants: Sequence[Variant]) -> list[int]:
    """The rows of the store whose times may be shown together.

    A trial of an earlier format (`compiled` is null) ran on a slower engine, so it is never set beside a
    later one. If it shared its clock with others (`stack_size` is above 1), it has no time of its own.
    """
    sizes, compiled = studio.snapshot.column("stack_size"), studio.snapshot.column("compiled")
    rows = [row for variant in variants for row in variant.done.values() if sizes[row] == 1]
    return [row for row in rows if compiled[row] is not None] or rows


def machines(studio: Studio, variants: Sequence[Variant]) -> Counter[str]:
    """How many trials were timed on each kind of hardware."""
    hardware = studio.snapshot.column("hardware")
    return Counter(hardware[row] for row in _timed_rows(studio, variants))


def _timed(
    studio: Studio, variants: Sequence[Variant], hardware: str | None
) -> tuple[dict[Variant, Look], list[str], str]:
    """The variants cut down to trials whose times may be compared; by default, on the commonest hardware."""
    counts = machines(studio, variants)
    hardware = hardware or max(counts, key=counts.__getitem__, default="")
    kinds = studio.snapshot.column("hardware")
    kept = {row for row in _timed_rows(studio, variants) if kinds[row] == hardware}
    looks, warnings = studio.legible(
        [replace(v, done={seed: row for seed, row in v.done.items() if row in kept}) for v in variants]
    )
    if marked := {look.name for variant, look in looks.items() if _is_in_python(studio, variant)}:
        looks = {
            v: replace(look, name=look.name + f" {MARK}" * (look.name in marked)) for v, look in looks.items()
        }
        warnings.append(PYTHON_LOOP)
    said = f"Timed on {hardware}."
    if others := sum(len(variant.done) for variant in variants) - counts[hardware]:
        said += f" Left out: {wording.count(others, 'trial')} from other hardware or from an earlier version."
    return looks, warnings, said


def _is_in_python(studio: Studio, variant: Variant) -> bool:
    return False in studio.snapshot.by_seed(variant, "compiled").values()


def _is_split(studio: Studio, variant: Variant) -> bool:
    """Whether its choosing and updating were timed apart."""
    return None not in studio.snapshot.by_seed(variant, "select_seconds").values()


def has_steps(studio: Studio, variant: Variant) -> bool:
    """A plain class trains out of sight. Its steps are null, and in a store of format 1 they are 0."""
    steps = studio.snapshot.by_seed(variant, "gradient_steps").values()
    return bool(steps) and (all(steps) or ":" not in variant.spec["use"])


def _counted(studio: Studio, variants: Sequence[Variant]) -> tuple[dict[Variant, Look], list[str], str]:
    unknown = dict.fromkeys(
        variant for variant in variants if variant.done and not has_steps(studio, variant)
    )
    names = wording.listing([*dict.fromkeys(variant.label for variant in unknown)])
    looks, warnings = studio.legible([variant for variant in variants if variant not in unknown])
    return looks, warnings, f"Left out, as their gradient steps are unknown: {names}." * bool(unknown)


def _estimate(studio: Studio, variant: Variant, column: str, unit: float = 1) -> Estimate:
    return statistics.estimate(np.array([*studio.snapshot.by_seed(variant, column).values()], float) * unit)


def _microseconds(studio: Studio, variant: Variant, part: str) -> Estimate:
    return _estimate(studio, variant, PARTS[part], 1e6 / variant.rounds)


def time(studio: Studio, variants: Sequence[Variant], hardware: str | None = None) -> Chart | None:
    looks, warnings, fact = _timed(studio, variants, hardware)
    rows = list(dict.fromkeys(look.name for look in looks.values()))
    is_split = all(_is_split(studio, variant) for variant in looks)
    panels = []
    for members in by_problem(looks):
        traces: list[Trace] = []
        problem, y = members[0].problem, [rows.index(looks[variant].name) for variant in members]
        totals = [_microseconds(studio, variant, "in all") for variant in members]
        hatching = {"shape": ["/" * _is_in_python(studio, variant) for variant in members], "solidity": 0.6}
        for part, opacity in ({"choosing": 1, "updating": 0.35} if is_split else {"in all": 0.75}).items():
            bar = {"type": "bar", "orientation": "h", "name": part, "legendgroup": part, "width": 0.66}
            key = Look(part, MUTED, "solid", "square", 0).tint(opacity)
            traces.append(bar | {"x": [None], "y": [None], "marker": {"color": key}, "showlegend": is_split})
            traces.append(
                bar
                | {"x": [_microseconds(studio, variant, part).mean for variant in members], "y": y}
                | {
                    "marker": {
                        "color": [looks[variant].tint(opacity) for variant in members],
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


def time_by_arms(studio: Studio, variants: Sequence[Variant], hardware: str | None = None) -> Chart | None:
    looks, warnings, fact = _timed(
        studio, [v for own in families(variants, "arms").values() for v in own], hardware
    )
    is_split = all(_is_split(studio, variant) for variant in looks)
    panels = [
        panel(
            f"{title}: {part}" if is_split else title,
            "arms",
            {variant: _microseconds(studio, variant, part) for variant in members},
            looks,
            {"rangemode": "nonnegative"},  # and linear, since what matters is how fast times grow
        )
        for title, members in families(list(looks), "arms").items()
        for part in (PARTS if is_split else ["in all"])
    ]
    title = "Time against the number of arms"
    return (
        Chart("time-by-arms", title, BARS, "arms", "µs per round", panels, warnings, fact=fact)
        if panels
        else None
    )


def compute(
    studio: Studio, variants: Sequence[Variant], cost: str | None = None, hardware: str | None = None
) -> Chart | None:
    """The cost is in seconds where trials have times of their own, and otherwise in gradient steps."""
    cost = cost or ("seconds" if machines(studio, variants) else "gradient_steps")
    if cost not in COSTS:
        raise InputError(f"cost: there is no cost {cost!r}. {suggest(cost, COSTS)}")
    looks, warnings, fact = (
        _timed(studio, variants, hardware) if cost == "seconds" else _counted(studio, variants)
    )
    every_seed = {(v.problem, v.label): v for v in variants}  # hardware limits only times
    panels = []
    for members in by_problem(looks):
        costs = {variant: _estimate(studio, variant, cost).mean for variant in members}
        regrets = {v: _estimate(studio, every_seed[v.problem, v.label], "regret") for v in members}
        whole = [variant for variant in members if variant.complete]
        if cost == "seconds":  # a time from the Python loop neither beats a compiled one nor loses to it
            whole = [variant for variant in whole if not _is_in_python(studio, variant)] or whole
        best = statistics.pareto_front([costs[v] for v in whole], [regrets[v].mean for v in whole])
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
        for variant in members:
            look, own = looks[variant], regrets[variant]
            point = look.trace(
                variant.problem, variant.label, x=[costs[variant]], y=[own.mean], mode="markers"
            )
            point["marker"]["size"] = 9
            traces.append(point | {"error_y": error_bars([own], look.colour)})
        x, y = scale([*costs.values()]), scale([each.mean for each in regrets.values()])
        panels.append(Panel(members[0].problem, traces, x={**x, **({"dtick": 1} if x else {})}, y=y))
    if not panels:
        return None
    caption = f"{BARS} On the front, nothing is both cheaper and better."
    if cost == "seconds" and len({_is_in_python(studio, variant) for variant in looks}) > 1:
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
