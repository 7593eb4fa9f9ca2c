"""How each algorithm looks, the same in every figure, and the traces that are drawn in that look."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from banditsweep.results import wording
from banditsweep.results.analysis.labels import grouped
from banditsweep.results.analysis.provenance import SMOKE
from banditsweep.results.analysis.series import Band, played
from banditsweep.results.analysis.snapshot import Snapshot, Variant, gap_notes
from banditsweep.results.analysis.statistics import Estimate
from banditsweep.results.figures.chart import Chart, Trace, escaped

# Okabe and Ito's palette for colour-blind readers, less the yellow that vanishes on white. Those seven are
# drawn solid. Later algorithms get a dash too, since no longer list of colours can be told apart by everyone.
SOLID = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
COLOURS = (*SOLID, "#882255", "#332288", "#999933", "#8C510A")
GREY = "#8A8A8A"
DASHES = ("solid", "6px,3px", "8px,3px,2px,3px", "14px,4px", "3px,2px")
SYMBOLS = (
    *("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star", "pentagon"),
    *("hourglass", "bowtie", "triangle-left", "triangle-right", "hexagram", "star-square", "diamond-tall"),
)
MOST_LINES = len(SYMBOLS)  # variants in a panel; past that, each algorithm's best stands for it


@dataclass(frozen=True, slots=True)
class Look:
    name: str  # in the legend
    colour: str
    dash: str
    symbol: str
    rank: int
    marked: bool = False  # its line needs markers, as other variants share its colour and dash

    def trace(self, problem: str, label: str, role: str = "mean", **options: Any) -> Trace:
        """`meta` says what a trace shows, for those who edit or check a figure."""
        return {
            "type": "scatter",
            "name": escaped(self.name),
            "legendgroup": self.name,
            "legendrank": self.rank,
            "showlegend": role == "mean",
            "meta": {"problem": problem, "variant": label, "role": role, "shown": escaped(label)},
            "line": {"color": self.colour, "dash": self.dash, "width": 1.8},
            "marker": {"color": self.colour, "symbol": self.symbol, "size": 7},
            "hovertemplate": "%{meta.shown}<br>%{x:,.6~r}: %{y:,.4~r}<extra></extra>",
            **options,
        }

    def tint(self, opacity: float) -> str:
        red, green, blue = bytes.fromhex(self.colour[1:])
        return f"rgba({red},{green},{blue},{opacity})"


class Studio:
    """What the figures of one snapshot share: its data, the curves read so far, and each algorithm's look."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._bands: dict[Variant, dict[str, Band]] = {}
        self._algorithms: dict[str, Look] = {}
        uses = {variant.algorithm: variant.spec["use"] for variant in snapshot.variants}
        grey = next((name for name, use in uses.items() if use == "random"), None)
        for i, name in enumerate(name for name in uses if name != grey):
            colour = COLOURS[i % len(COLOURS)]
            dash = DASHES[0 if i < len(SOLID) else 1 + (i - len(SOLID)) % (len(DASHES) - 1)]
            self._algorithms[name] = Look(name, colour, dash, SYMBOLS[i % len(SYMBOLS)], i + 1)
        if grey is not None:
            self._algorithms[grey] = Look(grey, GREY, "2px,3px", "circle-open", len(uses) + 1)
        self._variants = {
            (*key, label): number
            for key, members in grouped(snapshot.variants, lambda v: (v.experiment, v.algorithm)).items()
            for number, label in enumerate(dict.fromkeys(variant.label for variant in members))
        }

    def algorithm(self, name: str) -> Look:
        return self._algorithms.get(name) or Look(name, GREY, "solid", "circle", 0)

    def look(self, variant: Variant) -> Look:
        look = self._algorithms[variant.algorithm]
        if variant.label == variant.algorithm:
            return look
        symbol = SYMBOLS[self._variants[variant.experiment, variant.algorithm, variant.label] % len(SYMBOLS)]
        return replace(look, name=variant.label, symbol=symbol, marked=True)

    def marked(self, chart: Chart) -> Chart:
        """A figure of a smoke run says so, wherever it is taken."""
        return replace(chart, warnings=[SMOKE, *chart.warnings]) if self.snapshot.manifest["smoke"] else chart

    def bands(self, variants: Sequence[Variant], name: str) -> dict[Variant, Band]:
        """One of `played`'s curves, for those with a finished seed. Each variant is read only once."""
        self._bands |= played(self.snapshot, [v for v in variants if v.done and v not in self._bands])
        return {variant: self._bands[variant][name] for variant in variants if variant.done}

    def regret(self, variant: Variant) -> float:
        return statistics.fmean(self.snapshot.by_seed(variant, "regret").values())

    def legible(self, variants: Sequence[Variant]) -> tuple[dict[Variant, Look], list[str]]:
        """The variants to draw, and warnings about those that lack seeds or are not drawn."""
        finished = drawable(variants)
        problems = grouped(finished, lambda v: v.problem).values()
        if len({variant.label for variant in finished}) <= max(
            MOST_LINES, len({v.algorithm for v in finished})
        ):
            return {variant: self.look(variant) for variant in finished}, gap_warnings(variants)
        best = [
            min(own, key=lambda variant: (not variant.complete, self.regret(variant)))
            for members in problems
            for own in grouped(members, lambda v: v.algorithm).values()
        ]
        warning = "Only each algorithm's best variant on each problem is drawn, which flatters it."
        return {variant: self.algorithm(variant.algorithm) for variant in best}, [
            warning,
            *gap_warnings(variants),
        ]

    def dwarfing(self, variants: Sequence[Variant]) -> set[Variant]:
        """Those of one problem that would flatten the rest: `random`, and any far above the median."""
        regrets = {variant: self.regret(variant) for variant in variants}
        learners = {variant: regret for variant, regret in regrets.items() if variant.spec["use"] != "random"}
        if not learners or not max(learners.values()):
            return set()
        limit = 2 * statistics.median(learners.values()) or np.inf
        top = max(regret for regret in learners.values() if regret <= limit)
        room = 1.8 if len(variants) > 6 else 3  # a few lines can still be told apart lower down
        return {variant for variant, regret in regrets.items() if regret > room * top}


def drawable(variants: Sequence[Variant]) -> list[Variant]:
    """One that failed on any seed is not set beside one that did not: its survivors flatter it."""
    sound = {variant.problem for variant in variants if variant.done and not variant.failed}
    return [
        variant for variant in variants if variant.done and not (variant.failed and variant.problem in sound)
    ]


def gap_warnings(variants: Sequence[Variant]) -> list[str]:
    notes = gap_notes(variants)
    if len(drawable(variants)) < sum(bool(variant.done) for variant in variants):
        notes.insert(0, "A variant that failed on any seed is not drawn beside the others.")
    more = f"{wording.count(len(notes) - 8, 'more gap')}: see `banditsweep status`."
    return [" ".join(notes[:8] + [more] * (len(notes) > 8))] if notes else []


def band_traces(lines: Sequence[tuple[Variant, Look, Band]]) -> list[Trace]:
    """Means over their intervals. All the bands go first, so that none veils a line."""
    bands, means = [], []
    for variant, look, band in lines:
        mean, half = band.mean, band.half
        draw = partial(look.trace, variant.problem, variant.label)
        if (known := np.isfinite(half)).any():
            edge: dict[str, Any] = {"x": band.rounds[known], "mode": "lines", "line": {"width": 0}}
            edge |= {"hoverinfo": "skip", "hovertemplate": None}
            fill: dict[str, Any] = {
                "fill": "tonexty",
                "fillcolor": look.tint(0.15 if len(lines) < 7 else 0.075),
            }
            bands.append(draw("low", y=(mean - half)[known].astype("f4"), **edge))
            bands.append(draw("high", y=(mean + half)[known].astype("f4"), **edge, **fill))
        mode = "lines+markers" if look.marked or len(mean) == 1 else "lines"
        trace = draw(x=band.rounds, y=mean.astype("f4"), mode=mode)
        trace["marker"]["maxdisplayed"] = 7
        means.append(trace)
    return bands + means


def error_bars(estimates: Sequence[Estimate], colour: str) -> dict[str, Any]:
    halves = np.array([estimate.half for estimate in estimates])
    return {"array": halves, "color": colour, "thickness": 1.2, "width": 2}


def scale(values: Sequence[float], ratio: float = 12) -> dict[str, Any]:
    """Axis options: logarithmic where the largest value would otherwise flatten the others."""
    low, high = min(values, default=0), max(values, default=0)
    if low <= 0 or high <= ratio * low:
        return {}
    ends = np.log10([low, high])
    margin = 0.08 * (ends[1] - ends[0])
    steps = "D2" if high < 100 * low else 1  # at 1, 2 and 5, or at each power of ten
    return {
        "type": "log",
        "range": (ends + np.array([-margin, margin])).tolist(),
        "dtick": steps,
        "minorloglabels": "complete",
    }
