"""Figures of final regret against a numeric axis: the number of arms, the delay, an algorithm's setting."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from banditsweep.results.analysis import statistics
from banditsweep.results.analysis.labels import grouped, titled
from banditsweep.results.analysis.snapshot import Variant
from banditsweep.results.analysis.statistics import Estimate
from banditsweep.results.figures.chart import Chart, Panel
from banditsweep.results.figures.style import SYMBOLS, Look, Studio, drawable, error_bars, gap_warnings, scale

BARS = "Points are means over seeds, and bars 95% t-intervals."
MOST_TICKS = 12


def numeric_axes(variants: Sequence[Variant]) -> list[str]:
    """The data sets', then the algorithms'."""
    names = [name for variant in variants for name in variant.problem_axes]
    names += [name for variant in variants for name in variant.axes]
    return [name for name in dict.fromkeys(names) if families(variants, name)]


def _is_of_data(variants: Sequence[Variant], name: str) -> bool:
    return any(name in variant.problem_axes for variant in variants)


def _value(variant: Variant, name: str) -> Any:
    return (variant.axes | variant.problem_axes).get(name)


def families(variants: Sequence[Variant], name: str) -> dict[str, list[Variant]]:
    """By panel: the variants on a problem, or on problems that differ in nothing else."""
    is_of_data = _is_of_data(variants, name)
    swept = (
        v for v in variants if type((v.problem_axes if is_of_data else v.axes).get(name)) in (int, float)
    )
    found = grouped(swept, lambda variant: titled(variant.dataset, variant.problem_axes, name))
    return {title: own for title, own in found.items() if len({_value(v, name) for v in own}) > 1}


def panel(
    title: str,
    name: str,
    estimates: Mapping[Variant, Estimate],
    looks: Mapping[Variant, Look],
    y: dict[str, Any],
) -> Panel:
    values = sorted({_value(variant, name) for variant in estimates})
    places, x_axis = _spacing(values)
    traces = []
    for line, members in grouped(estimates, lambda variant: looks[variant].name).items():
        members.sort(key=lambda variant: _value(variant, name))
        look, own = looks[members[0]], [estimates[variant] for variant in members]
        shown = [_value(variant, name) for variant in members]
        trace = look.trace(title, line, x=[places[each] for each in shown], y=[each.mean for each in own])
        trace["hovertemplate"] = trace["hovertemplate"].replace("%{x:,.6~r}", "%{customdata:,.6~r}")
        traces.append(
            trace | {"mode": "lines+markers", "customdata": shown, "error_y": error_bars(own, look.colour)}
        )
    return Panel(title, traces, x=x_axis, y=y)


def _spacing(values: list[float]) -> tuple[dict[float, float], dict[str, Any]]:
    """Where each value lies, and the axis. On a logarithmic one, a 0 lies a step to the left of the rest."""
    places = {each: each for each in values}
    is_log = _is_geometric(values)
    if has_stand_in := is_log and values[0] == 0:
        places[0] = values[1] / (values[-1] / values[1]) ** (1 / (len(values) - 2))
    axis: dict[str, Any] = {"type": "log"} if is_log else {}
    spread = np.log([*places.values()]) if is_log else np.array(values)
    if has_stand_in or min(np.diff(spread), default=1) * MOST_TICKS >= np.ptp(spread):
        axis |= {"tickvals": [*places.values()], "ticktext": [f"{each:,.6g}" for each in values]}
    return places, axis


def _is_geometric(values: list[float]) -> bool:
    """Whether they are spread more evenly on a logarithmic axis, as 0, 10, 100 and 1,000 are."""
    positive = [each for each in values if each > 0]
    if values[0] < 0 or len(values) < 3 or positive[-1] < 10 * positive[0]:
        return False
    ratios, steps = np.diff(np.log(positive)), np.diff(positive)
    return len(positive) == 2 or bool(ratios.max() / ratios.min() < steps.max() / steps.min())


def regret(studio: Studio, variants: Sequence[Variant], name: str | None = None) -> Chart | None:
    name = name or next(iter(numeric_axes(variants)), "")
    swept = [variant for own in families(variants, name).values() for variant in own]
    looks, warnings = studio.legible(swept) if _is_of_data(swept, name) else _along(studio, swept, name)
    panels = []
    for title, members in families(list(looks), name).items():
        regrets = {
            v: statistics.estimate(np.array([*studio.snapshot.by_seed(v, "regret").values()]))
            for v in members
        }
        y = scale([each.mean for each in regrets.values()]) or {"rangemode": "nonnegative"}
        panels.append(panel(title, name, regrets, looks, y))
    if not panels:
        return None
    file, title = (
        ("arms", "Regret across arm counts")
        if name == "arms"
        else (f"against-{name}", f"Regret against {name}")
    )
    return Chart(file, title, BARS, name, "cumulative regret", panels, warnings)


def _along(studio: Studio, variants: Sequence[Variant], name: str) -> tuple[dict[Variant, Look], list[str]]:
    """A line joins an algorithm's variants that differ in nothing else."""
    looks: dict[Variant, Look] = {}
    for algorithm, members in grouped(drawable(variants), lambda variant: variant.algorithm).items():
        look = studio.algorithm(algorithm)
        for number, (line, own) in enumerate(
            grouped(members, lambda v: titled(v.algorithm, v.axes, name)).items()
        ):
            symbol = look.symbol if line == algorithm else SYMBOLS[number % len(SYMBOLS)]
            looks |= dict.fromkeys(own, replace(look, name=line, symbol=symbol))
    return looks, gap_warnings(variants)
