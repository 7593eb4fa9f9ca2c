"""Figures of settings: heat maps from axes or from a search, a search's history, and what mattered in it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from banditsweep.manifest import PointSpec
from banditsweep.measure import REGRET
from banditsweep.results import wording
from banditsweep.results.analysis import statistics
from banditsweep.results.analysis.labels import grouped, titled
from banditsweep.results.analysis.snapshot import Search, Variant
from banditsweep.results.figures.chart import INK, Chart, Panel, Trace, escaped
from banditsweep.results.figures.rounds import ordered
from banditsweep.results.figures.style import SYMBOLS, Studio, gap_warnings, scale

Result = tuple[dict[str, Any], float]  # settings, and their mean regret or measure: NaN if there is none
HEAT = {"colorscale": [[0, "#f3f8fc"], [0.35, "#b3d1e8"], [0.7, "#3f83bb"], [1, "#12365c"]]}


def _first_rung(search: Search) -> list[PointSpec]:
    """Every point ran for this many rounds, so these regrets can be compared."""
    return [point for point in search.spec["points"] if point["rounds"] == search.spec["rungs"][0]]


def _results(search: Search) -> list[Result]:
    distinct = {repr(point["settings"]): point for point in _first_rung(search)}.values()
    return [(p["settings"], math.nan if p["value"] is None else p["value"]) for p in distinct]


def _searched(search: Search) -> list[str]:
    """The searched settings that took more than one value."""
    points = _first_rung(search)
    return [name for name in search.spec["space"] if len({repr(p["settings"].get(name)) for p in points}) > 1]


def _pair(names: Sequence[str], x: str | None, y: str | None) -> tuple[str, str] | None:
    rest = iter(name for name in names if name not in (x, y))
    x, y = x or next(rest, ""), y or next(rest, "")
    return (x, y) if x != y and {x, y} <= set(names) else None


def _unfinished(searches: Sequence[Search]) -> list[str]:
    names = [f"{search.label} on {search.problem}" for search in searches if search.spec["open"]]
    return [f"Still searching: {wording.listing(names)}."] if names else []


def heatmap(
    studio: Studio, variants: Sequence[Variant], x: str | None = None, y: str | None = None
) -> Chart | None:
    panels, drawn = [], []
    pairs = {variant: pair for variant in variants if (pair := _pair(list(variant.axes), x, y))}
    slices = grouped(pairs, lambda v: f"{titled(v.algorithm, v.axes, *pairs[v])} on {v.problem}")
    for title, own in slices.items():
        results = [
            (variant.axes, studio.regret(variant) if variant.complete else math.nan) for variant in own
        ]
        if panel := _heat_panel(
            title, f"after {own[0].rounds:,} rounds", results, _lowest(results), *pairs[own[0]]
        ):
            panels.append(panel)
            drawn += own
    searches = []
    for search in studio.snapshot.searches_of(variants):
        if pair := _pair(names := _searched(search), x, y):
            rest = [name for name in names if name not in pair]
            note = _horizon(search) + f", best over {', '.join(rest)}" * bool(rest)
            winner = search.spec["winner"]
            won = [] if winner is None else [search.spec["points"][winner]["settings"]]
            if panel := _heat_panel(
                f"{search.label} on {search.problem}",
                note,
                _results(search),
                won,
                *pair,
                search.measure.maximize,
            ):
                panels.append(panel)
                searches.append(search)
    if not panels:
        return None
    is_mixed = bool(drawn) and _noun(searches) != "regret"
    caption = (
        f"Mean {_noun(searches, 'cumulative regret')}{', or cumulative regret on axes' * is_mixed}: lighter "
        "is better. The best is outlined, or else a search's winner, "
        "which under halving a later rung decides. Each panel has its own scale. A blank "
        "failed, was not allowed, or has not finished."
    )
    warnings = gap_warnings(drawn) + _unfinished(searches)
    title = "Regret over two settings" if _noun(searches) == "regret" else "Results over two settings"
    return Chart("heatmap", title, caption, "", "", panels, warnings, colour_bars=True)


def _horizon(search: Search) -> str:
    first, *later = search.spec["rungs"]
    return f"{'first rung' if later else 'search'} of {first:,} rounds" + f", by {search.measure.noun}" * (
        search.measure != REGRET
    )


def _noun(searches: Sequence[Search], usual: str = "regret") -> str:
    """What they were judged by."""
    measures = {search.measure for search in searches} or {REGRET}
    return (
        usual
        if measures == {REGRET}
        else measures.pop().noun
        if len(measures) == 1
        else "each search's measure"
    )


def _lowest(results: Sequence[Result]) -> list[dict[str, Any]]:
    """All that share the lowest regret, unless every one does."""
    regrets = [regret for _, regret in results if math.isfinite(regret)]
    lowest = min(regrets) if len(set(regrets)) > 1 else None
    return [settings for settings, regret in results if regret == lowest]


def _heat_panel(
    title: str,
    note: str,
    results: Sequence[Result],
    outlined: Sequence[dict[str, Any]],
    x: str,
    y: str,
    maximize: bool = False,
) -> Panel | None:
    """Cells where the values form a grid, and coloured points where a sampler scattered them."""
    finished = [(settings, regret) for settings, regret in results if math.isfinite(regret)]
    if not finished:
        return None
    levels = [ordered([settings.get(name) for settings, _ in results]) for name in (x, y)]
    places = [{wording.value(value): i for i, value in enumerate(values)} for values in levels]
    cells = np.array(
        [[p[wording.value(s.get(n))] for p, n in zip(places, (x, y), strict=True)] for s, _ in finished]
    )
    regrets, heat = (
        np.array([regret for _, regret in finished]),
        HEAT | {"reversescale": True} if maximize else HEAT,
    )
    marked = [i for i, (settings, _) in enumerate(finished) if settings in outlined]
    axes = [{"showgrid": False} | _ticks(values) for values in levels]
    meta = {"problem": title, "x": levels[0], "y": levels[1], "role": "regret"}
    if len(levels[0]) * len(levels[1]) <= 3 * len(results):
        z = np.full((len(levels[1]), len(levels[0])), np.nan)
        (np.fmax if maximize else np.fmin).at(z, (cells[:, 1], cells[:, 0]), regrets)
        places_shown = wording.decimals(regrets) if (regrets % 1).any() else 0
        cell: Trace = {
            "type": "heatmap",
            "z": [[None if math.isnan(v) else v for v in row] for row in z.tolist()],
            "xgap": 1,
            "ygap": 1,
            **heat,
        }
        cell |= {"meta": meta, "hoverongaps": False, "hovertemplate": "%{z:,.4~r}<extra></extra>"}
        if max(z.shape) <= 7:
            cell["text"] = [
                ["" if np.isnan(v) else wording.number(v, places_shown) for v in row] for row in z
            ]
            cell["texttemplate"] = "%{text}"
        # NaN lifts the pen.
        corners = 0.47 * np.array([[-1, 1, 1, -1, -1, np.nan], [-1, -1, 1, 1, -1, np.nan]])
        box = {key: (cells[marked, i, None] + corners[i]).ravel()[:-1] for i, key in enumerate("xy")}
        lowest = {"type": "scatter", "mode": "lines", "line": {"color": INK, "width": 1.5}, **box}
        for axis, values in zip(axes, levels, strict=True):
            axis["range"] = [-0.5, len(values) - 0.5]
    else:
        at = {}
        for i, (key, values) in enumerate(zip("xy", levels, strict=True)):
            at[key] = cells[:, i]
            if all(type(value) in (int, float) for value in values):
                at[key] = np.array(values)[cells[:, i]]
                axes[i] = scale(values, 30)
        marker = {"color": regrets, "size": 9, "line": {"color": INK, "width": 0.4}, **heat}
        cell = {"type": "scatter", "mode": "markers", "marker": marker, "meta": meta, **at}
        cell["hovertemplate"] = "%{x:.3~g}, %{y:.3~g}: %{marker.color:,.4~r}<extra></extra>"
        lowest = {"type": "scatter", "mode": "markers", **{key: v[marked] for key, v in at.items()}}
        lowest["marker"] = {"symbol": "square-open", "size": 17, "color": INK}
    return Panel(
        title,
        [cell, lowest | {"hoverinfo": "skip", "meta": {"problem": title, "role": "outline"}}],
        note,
        axes[0],
        axes[1],
        x,
        y,
    )


def _ticks(values: Sequence[Any]) -> dict[str, Any]:
    words = [wording.brief(value) for value in values]
    if len(set(words)) < len(words):
        words = [wording.value(value) for value in values]
    return {"tickvals": list(range(len(words))), "ticktext": [escaped(word) for word in words]}


def history(studio: Studio, variants: Sequence[Variant]) -> Chart | None:
    searches = studio.snapshot.searches_of(variants)
    labels = list(dict.fromkeys(search.label for search in searches))
    panels = []
    for (problem, horizon), members in grouped(searches, lambda s: (s.problem, _horizon(s))).items():
        traces = []
        for search in members:
            regrets = np.array([np.nan if p["value"] is None else p["value"] for p in _first_rung(search)])
            if not np.isfinite(regrets).any():
                continue
            look = studio.algorithm(search.algorithm)
            if search.label != search.algorithm:
                look = replace(
                    look, name=search.label, symbol=SYMBOLS[labels.index(search.label) % len(SYMBOLS)]
                )
            x = np.arange(1, len(regrets) + 1, dtype=np.int32)
            dots = look.trace(problem, search.label, "points", x=x, y=np.float32(regrets), mode="markers")
            dots["marker"] |= {"size": 5, "opacity": 0.55}
            best = look.trace(
                problem,
                search.label,
                x=x,
                y=np.float32((np.fmax if search.measure.maximize else np.fmin).accumulate(regrets)),
                mode="lines",
            )
            best["line"]["shape"] = "hv"
            traces += [dots, best]
        if traces:
            points = np.concatenate([trace["y"] for trace in traces])
            y = scale(points[np.isfinite(points)].tolist(), 5)
            panels.append(Panel(problem, traces, horizon, y=y))
    if not panels:
        return None
    caption = "Dots are the points of each search, in the order asked; lines are the best so far."
    return Chart(
        "history",
        "Search history",
        caption,
        "point",
        _noun(searches, "cumulative regret"),
        panels,
        _unfinished(searches),
    )


def importance(search: Search) -> dict[str, float]:
    """The share of the variance of regret, over the search's points, that each setting explains alone.

    On a full grid these are the main effects of an analysis of variance. Where most values occur only once,
    neighbours are put in about √n bins, or each would explain its own point.
    """
    results = [(settings, regret) for settings, regret in _results(search) if math.isfinite(regret)]
    if len(results) < 3:
        return {}
    regrets = np.array([regret for _, regret in results])
    shares = {}
    for name in (names := _searched(search)):
        values = [settings.get(name) for settings, _ in results]
        levels = {wording.value(value): i for i, value in enumerate(ordered(values))}
        groups = [levels[wording.value(value)] for value in values]
        if len(names) > 1 and 2 * len(levels) > len(values) and all(type(v) in (int, float) for v in values):
            groups = [group * max(math.isqrt(len(values)), 2) // len(levels) for group in groups]
        shares[name] = statistics.variance_share(groups, regrets)
    return shares


def importances(studio: Studio, variants: Sequence[Variant]) -> Chart | None:
    """With one searched setting there is nothing to compare."""
    searches = [search for search in studio.snapshot.searches_of(variants) if len(_searched(search)) > 1]
    bars = [
        (search, f"{search.label}: {name}", share)
        for search in searches
        for name, share in importance(search).items()
    ]
    rows = list(dict.fromkeys(row for _, row, _ in bars))
    panels = [
        Panel(
            problem,
            [
                {"type": "bar", "orientation": "h", "width": 0.66, "hovertemplate": "%{x:.0%}<extra></extra>"}
                | {"x": [share for *_, share in own], "y": [rows.index(row) for _, row, _ in own]}
                | {"marker": {"color": [studio.algorithm(search.algorithm).colour for search, *_ in own]}}
                | {"meta": {"problem": problem, "role": "importance"}}
            ],
            x={"range": [0, 1], "tickformat": ".0%", "tickvals": [0, 0.5, 1]},
        )
        for problem, own in grouped(bars, lambda bar: bar[0].problem).items()
    ]
    if not panels:
        return None
    caption = (
        f"The share of the variance of {_noun(searches)}, over a search's points, that each setting "
        "explains alone. "
        "The rest is interaction and noise. In a small search, noise alone gives every setting some share."
    )
    return Chart(
        "importances",
        "Which settings mattered",
        caption,
        "share of variance",
        "",
        panels,
        _unfinished(searches),
        rows,
        columns=4,
    )
