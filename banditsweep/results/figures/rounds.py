"""Figures by round: regret, optimal choices, reward, recordings, and regret across one setting."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from banditsweep.results import wording
from banditsweep.results.analysis import series
from banditsweep.results.analysis.labels import grouped, titled
from banditsweep.results.analysis.series import Band
from banditsweep.results.analysis.snapshot import Variant, by_problem
from banditsweep.results.figures.chart import Chart, Panel
from banditsweep.results.figures.style import (
    DASHES,
    SYMBOLS,
    Look,
    Studio,
    band_traces,
    drawable,
    gap_warnings,
    scale,
)
from banditsweep.results.store.layout import PARAMETERS

BANDS = "Lines are means over seeds, and bands 95% t-intervals."
# From dark blue to orange, growing lighter all the way, so that it reads in grey too.
RAMP = np.array([[13, 8, 135], [126, 3, 168], [204, 71, 120], [245, 145, 55]])


def _panels(
    looks: Mapping[Variant, Look], bands: Mapping[Variant, Band]
) -> list[tuple[list[Variant], Panel]]:
    return [
        (members, Panel(members[0].problem, band_traces([(v, looks[v], bands[v]) for v in members])))
        for members in by_problem(bands)
    ]


def regret(studio: Studio, variants: Sequence[Variant], clip: bool = True) -> Chart | None:
    looks, warnings = studio.legible(variants)
    bands = studio.bands(list(looks), "regret")
    panels = _panels(looks, bands)
    for members, panel in panels:
        off = studio.dwarfing(members) if clip else set()
        shown = [bands[variant] for variant in members if variant not in off]
        highest = max(band.mean[-1] for band in shown)
        reach = max(band.mean[-1] + np.nan_to_num(band.half[-1]) for band in shown)
        # A wide band may leave the panel: it would flatten the lines as surely as `random` does.
        panel.y = {"range": [0, 1.04 * float(min(reach, 1.25 * highest) if clip else reach) or 1]}
        panel.x = {"range": [0, members[0].rounds]}
        if off:
            ends = [f"{looks[v].name} {wording.number(studio.regret(v))}" for v in members if v in off]
            panel.note = f"Off the scale: {wording.listing(ends, 3)}"
    if not panels:
        return None
    title = "Cumulative regret"
    return Chart(
        "regret",
        title,
        f"{BANDS} Lower is better.",
        "round",
        "cumulative regret",
        [p for _, p in panels],
        warnings,
    )


def _rate(
    name: str, title: str, y_title: str, meaning: str
) -> Callable[[Studio, Sequence[Variant]], Chart | None]:
    def draw(studio: Studio, variants: Sequence[Variant]) -> Chart | None:
        looks, warnings = studio.legible(variants)
        bands = studio.bands(list(looks), name)
        panels = _panels(looks, bands)
        for members, panel in panels:
            panel.x = {"range": [0, members[0].rounds]}
            off = studio.dwarfing(members)
            means = np.concatenate([bands[variant].mean for variant in members if variant not in off])
            margin = 0.12 * float(np.ptp(means)) or 0.1
            low, high = float(means.min()) - margin, float(means.max()) + margin
            panel.y = {"range": [low, high]}
            if name == "optimal":
                panel.y = {"range": [max(low, 0), min(high, 1 + margin / 6)], "tickformat": "~%"}
            if below := [looks[variant].name for variant in members if bands[variant].mean[-1] < low]:
                panel.note = f"Below the scale: {wording.listing(below, 3)}"
        caption = f"{meaning}, in the window that ends at each point. {BANDS}"
        return (
            Chart(name, title, caption, "round", y_title, [p for _, p in panels], warnings)
            if panels
            else None
        )

    return draw


optimal = _rate(
    "optimal", "Share of optimal choices", "optimal choices", "The share of rounds with no regret"
)
reward = _rate("reward", "Mean reward", "reward per round", "The reward received")


def _starts(variants: Sequence[Variant]) -> str:
    """Whether the seeds shared a start. A linear model has no `init_seed`: it always starts at zero."""
    seeded = [variant for variant in variants if "init_seed" in variant.spec["settings"]]
    apart = [
        *dict.fromkeys(variant.label for variant in seeded if variant.spec["settings"]["init_seed"] is None)
    ]
    if not seeded:
        return "Nothing here has an init_seed. The built-in linear models share one start, at zero."
    if not apart:
        return "The seeds shared one start (init_seed)."
    return (
        f"The seeds of {wording.listing(apart)} did not share a start (no init_seed), so the distance "
        "mostly shows where each began."
    )


def distance(studio: Studio, variants: Sequence[Variant]) -> Chart | None:
    looks, warnings = studio.legible(
        [variant for variant in variants if PARAMETERS in variant.spec["record"]]
    )
    bands, sketched = series.distances(studio.snapshot, list(looks))
    if not bands:
        return None
    caption = (
        f"The Euclidean distance from each seed's parameters to the mean of the seeds' last ones. {BANDS}"
    )
    caption += " Long vectors were sketched, which keeps distances to about 1%." * sketched
    if any(len(variant.done) == 1 for variant in bands):
        warnings.append("With one seed, the distance is to that seed's own last parameters.")
    panels = []
    for members, panel in _panels(looks, bands):
        means = np.concatenate([bands[variant].mean for variant in members])
        panel.y = scale(means.tolist(), 20) or {"rangemode": "tozero"}
        panels.append(panel)
    title = "Distance of the parameters from their final mean"
    return Chart("distance", title, caption, "round", "distance", panels, warnings, fact=_starts(list(bands)))


def diagnostic_names(variants: Sequence[Variant]) -> list[str]:
    return [
        *dict.fromkeys(name for variant in variants for name in variant.spec["record"] if name != PARAMETERS)
    ]


def diagnostic(studio: Studio, variants: Sequence[Variant], name: str | None = None) -> Chart | None:
    names = diagnostic_names(variants)
    name = name or next(iter(names), "")
    if name not in names:
        return None
    looks, warnings = studio.legible([variant for variant in variants if name in variant.spec["record"]])
    panels = [panel for _, panel in _panels(looks, series.diagnostic(studio.snapshot, list(looks), name))]
    return (
        Chart(f"recorded-{name}", f"Recorded: {name}", BANDS, "round", name, panels, warnings)
        if panels
        else None
    )


def setting_names(variants: Sequence[Variant]) -> list[str]:
    """The axes of the algorithms, then of the data sets."""
    names = [name for variant in variants for name in variant.axes]
    return list(dict.fromkeys(names + [name for variant in variants for name in variant.problem_axes]))


def ordered(values: Sequence[Any]) -> list[Any]:
    """The distinct values of a setting: numbers rising, then the rest as they came."""
    distinct = list({wording.value(value): value for value in values}.values())
    return sorted(distinct, key=lambda v: (0, v) if type(v) in (int, float) else (1, 0))


def setting(studio: Studio, variants: Sequence[Variant], name: str | None = None) -> Chart | None:
    """A panel holds all else fixed. Colour stands for the value here, since a panel has one algorithm."""
    name = name or next(iter(setting_names(variants)), "")
    swept = [variant for variant in variants if name in variant.axes]
    own = bool(swept)
    swept = swept or [variant for variant in variants if name in variant.problem_axes]
    bands = studio.bands(drawable(swept), "regret")
    if not bands:
        return None

    def value(variant: Variant) -> Any:
        return (variant.axes if own else variant.problem_axes)[name]

    def panel_title(variant: Variant) -> str:
        if own:
            return f"{titled(variant.algorithm, variant.axes, name)} on {variant.problem}"
        return f"{variant.label} on {titled(variant.dataset, variant.problem_axes, name)}"

    values = ordered([value(variant) for variant in swept])
    looks = {}
    for i, each in enumerate(map(wording.value, values)):
        place = i / max(len(values) - 1, 1) * (len(RAMP) - 1)
        colour = bytes(round(np.interp(place, range(len(RAMP)), channel)) for channel in RAMP.T).hex()
        looks[each] = Look(f"{name}={each}", f"#{colour}", DASHES[i % len(DASHES)], SYMBOLS[0], i + 1)
    panels = [
        Panel(
            title,
            band_traces(
                [(variant, looks[wording.value(value(variant))], bands[variant]) for variant in members]
            ),
            y={"rangemode": "nonnegative"},
        )
        for title, members in grouped(bands, panel_title).items()
    ]
    title = f"Cumulative regret across {name}"
    return Chart(f"setting-{name}", title, BANDS, "round", "cumulative regret", panels, gap_warnings(swept))
