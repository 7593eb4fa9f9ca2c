"""The figure of paired differences."""

from collections.abc import Sequence

import numpy as np

from banditsweep.results import wording
from banditsweep.results.analysis.comparison import compare
from banditsweep.results.analysis.snapshot import Variant
from banditsweep.results.figures.chart import MUTED, Chart, Panel, Trace
from banditsweep.results.figures.style import Look, Studio, error_bars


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
