"""Figures of final regret: paired differences, and regret across arm counts."""

from collections.abc import Mapping, Sequence

import numpy as np

from banditsweep.results import wording
from banditsweep.results.analysis import statistics
from banditsweep.results.analysis.comparison import compare
from banditsweep.results.analysis.labels import grouped, titled
from banditsweep.results.analysis.snapshot import Variant
from banditsweep.results.analysis.statistics import Estimate
from banditsweep.results.figures.chart import MUTED, Chart, Panel, Trace
from banditsweep.results.figures.style import Look, Studio, error_bars, scale

BARS = "Points are means over seeds, and bars 95% t-intervals."


def differences(
    studio: Studio, variants: Sequence[Variant], baseline: str | None = None, at: int | None = None
) -> Chart | None:
    """Without a baseline, each problem's best variant is the baseline."""
    looks, warnings = studio.legible(variants)
    rows = list(dict.fromkeys(look.name for variant, look in looks.items() if variant.label != baseline))
    panels = []
    for rivals in compare(studio.snapshot, variants, at, baseline):
        found = {score.variant: score.behind if baseline is None else score.versus for score in rivals}
        gaps = {variant: gap for variant, gap in found.items() if gap and gap.estimate.n and variant in looks}
        if not gaps:
            continue
        off = studio.dwarfing([score.variant for score in rivals if score.variant in looks])
        near = [gap.estimate for variant, gap in gaps.items() if variant not in off or gaps.keys() <= off]
        ends = [0.0, *(each.mean + side * np.nan_to_num(each.half) for each in near for side in (-1, 1))]
        margin = 0.06 * (max(ends) - min(ends)) or 1
        low, high = float(min(ends) - margin), float(max(ends) + margin)
        traces = []
        for variant, gap in gaps.items():
            look, mean, y = looks[variant], gap.estimate.mean, [rows.index(looks[variant].name)]
            words = f"{wording.interval(mean, gap.estimate.half, signed=True)}, n = {gap.estimate.n}"
            point = look.trace(
                variant.problem, variant.label, x=[mean], y=y, mode="markers", showlegend=False
            )
            point["error_x"] = error_bars([gap.estimate], look.colour)
            point["hovertemplate"] = f"%{{meta.shown}}<br>{words}: {gap.verdict}<extra></extra>"
            filled = "white" if gap.verdict == "unclear" else look.colour
            point["marker"] = {"size": 8, "color": filled, "line": {"color": look.colour, "width": 1.6}}
            traces.append(point)
            if mean > high:
                text = f"{wording.number(mean, signed=True)} →"
                traces.append(_remark(look, variant, text, high, y, "middle left"))
        for variant in (
            score.variant for score in rivals if baseline is None and score.best and score.variant in looks
        ):
            traces.append(
                _remark(
                    looks[variant], variant, " best", 0, [rows.index(looks[variant].name)], "middle right"
                )
            )
        x = {"range": [low, high], "zeroline": True, "zerolinecolor": MUTED, "zerolinewidth": 1}
        panels.append(Panel(rivals[0].variant.problem, traces, x=x))
    if not panels:
        return None
    against = "the best on each problem" if baseline is None else baseline
    caption = (
        f"Regret less that of {against}{f', after {at:,} rounds' if at else ''}, paired by seed, with 95% "
        "t-intervals. A point is filled if it differs at the 5% level, allowing for all the comparisons."
    )
    x_title = f"regret less {'the best' if baseline is None else baseline}"
    return Chart("differences", "Paired differences", caption, x_title, "", panels, warnings, rows)


def _remark(look: Look, variant: Variant, text: str, x: float, y: list[int], position: str) -> Trace:
    options = {"mode": "text", "text": [text], "textposition": position, "textfont": {"color": MUTED}}
    return look.trace(
        variant.problem, variant.label, "remark", x=[x], y=y, hovertemplate=None, hoverinfo="skip", **options
    )


def arm_families(variants: Sequence[Variant]) -> dict[str, list[Variant]]:
    """The variants on problems that differ only in their number of arms."""
    swept = (variant for variant in variants if "arms" in variant.problem_axes)
    families = grouped(swept, lambda variant: titled(variant.dataset, variant.problem_axes, "arms"))
    return {title: own for title, own in families.items() if len({v.spec["arms"] for v in own}) > 1}


def arms_panel(
    title: str, estimates: Mapping[Variant, Estimate], looks: Mapping[Variant, Look], timed: bool = False
) -> Panel:
    traces = []
    for name, members in grouped(estimates, lambda variant: looks[variant].name).items():
        members.sort(key=lambda variant: variant.spec["arms"])
        look, own = looks[members[0]], [estimates[variant] for variant in members]
        x, y = [variant.spec["arms"] for variant in members], [each.mean for each in own]
        traces.append(
            look.trace(title, name, x=x, y=y, mode="lines+markers", error_y=error_bars(own, look.colour))
        )
    counts = sorted({variant.spec["arms"] for variant in estimates})
    ticks = {"tickvals": counts} if min(np.diff(counts), default=1) * 7 >= counts[-1] - counts[0] else {}
    # Times stay on a linear scale, since what matters is how fast they grow.
    y_axis = {"rangemode": "nonnegative"} if timed else scale([each.mean for each in estimates.values()])
    return Panel(title, traces, x=ticks, y=y_axis)


def arms(studio: Studio, variants: Sequence[Variant]) -> Chart | None:
    looks, warnings = studio.legible([variant for own in arm_families(variants).values() for variant in own])
    panels = []
    for title, members in arm_families(list(looks)).items():
        regrets = {
            variant: np.array([*studio.snapshot.by_seed(variant, "regret").values()]) for variant in members
        }
        panels.append(arms_panel(title, {v: statistics.estimate(own) for v, own in regrets.items()}, looks))
    if not panels:
        return None
    return Chart("arms", "Regret across arm counts", BARS, "arms", "cumulative regret", panels, warnings)
