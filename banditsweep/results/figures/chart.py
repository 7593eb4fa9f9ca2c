"""Panels laid out as a plotly figure. Room is counted out in pixels, so that nothing overlaps at any size.

Figures are plain dicts here, because plotly's own objects take seconds to validate a report's traces.
"""

import html
import math
import textwrap
from dataclasses import dataclass, field
from typing import Any

from banditsweep.results.tables.formats import one_line

Trace = dict[str, Any]
FONT = "Inter, Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif"
INK, MUTED, GRID, WARNING = "#1f2933", "#616e7c", "#e9edf1", "#9a3412"
LETTER = 0.6  # the width of a letter as a share of the font size, on the safe side
SCREEN = (1040, 13)  # a figure's width and its font size, in pixels
PRINT = (672, 10)  # 7 inches, and 7.5 points


def escaped(text: str) -> str:
    """plotly renders tags and links in any label, and hands what is between dollars to MathJax."""
    return html.escape(one_line(text), quote=False).replace("$", "&#36;")


@dataclass(slots=True)
class Panel:
    title: str
    traces: list[Trace]
    note: str = ""
    x: dict[str, Any] = field(default_factory=dict)  # axis options
    y: dict[str, Any] = field(default_factory=dict)
    x_title: str = ""  # where the panels of a chart differ
    y_title: str = ""


@dataclass(slots=True)
class Chart:
    name: str  # for files and links
    title: str
    caption: str
    x_title: str
    y_title: str
    panels: list[Panel]
    warnings: list[str] = field(default_factory=list)  # drawn in the figure, so that they travel with it
    rows: list[str] = field(default_factory=list)  # names down the y axis, the same in every panel
    fact: str = ""  # likewise drawn in the figure
    columns: int = 3  # at most
    colour_bars: bool = False

    def figure(self, size: tuple[int, int] = SCREEN, heading: bool = True) -> dict[str, Any]:
        width, font = size
        line = 1.35 * font
        names = [name if len(name) <= 56 else f"{name[:24]}…{name[-30:]}" for name in self.rows]
        left = 5.6 * font if not names else (max(map(len, names)) * LETTER + 1.5) * font
        right = (4.6 if self.colour_bars else 2) * font
        gap = (10.5 if self.colour_bars else 3.2 if names else 4.8) * font
        count = len(self.panels)
        columns = 2 if count == 4 else min(count, self.columns)
        inner = width - left - right
        while columns > 1 and (inner + gap) / columns - gap < 11.5 * font:  # long names take the panels' room
            columns -= 1
        rows = math.ceil(count / columns)
        across = (inner - gap * (columns - 1)) / columns
        tall = (
            (len(names) + 0.4) * 1.7 * font
            if names
            else min((0.86 if columns > 2 else 0.74) * across, 25 * font)
        )

        titles = [_wrapped(panel.title, across, font * 1.1) for panel in self.panels]
        notes = [_wrapped(panel.note, across + gap / 2, font * 0.8) for panel in self.panels]
        head = line * max(len(a) + len(b) for a, b in zip(titles, notes, strict=True)) + 0.5 * font
        own_x = any(panel.x_title for panel in self.panels)
        between = head + (4.4 if own_x else 3) * font
        plot = rows * tall + (rows - 1) * between

        traces = _placed(self.panels)
        remarks = [(MUTED, self.fact), *((WARNING, warning) for warning in self.warnings)]
        above = [
            f'<span style="color:{colour}">{text}</span>'
            for colour, remark in remarks
            for text in _wrapped(remark, width - 2 * font, font * 0.95)
        ]
        if heading:
            title = [f"<b>{text}</b>" for text in _wrapped(self.title, width, font * 1.2)]
            above = [*title, *_wrapped(self.caption, width - 2 * font, font * 0.95), *above]
        top = head + line * len(above) + font * (1.4 if above else 0.4)
        bottom = 4.2 * font + _legend_rows(traces, inner, font) * max(line + 3, 19) + 0.6 * font

        annotations = [
            _text("<br>".join(above), 0, 1, xshift=font - left, yshift=top - 0.4 * font, yanchor="top")
        ]
        layout: dict[str, Any] = {}
        for i, panel in enumerate(self.panels):
            row, column = divmod(i, columns)
            x0, y1 = column * (across + gap) / inner, 1 - row * (tall + between) / plot
            x1, y0 = min(x0 + across / inner, 1), max(y1 - tall / plot, 0)
            suffix = str(i + 1) if i else ""
            x_title = panel.x_title or self.x_title * (i + columns >= count)
            y_title = panel.y_title or self.y_title * (column == 0)
            x = _axis(x_title, [x0, x1], f"y{suffix}", font) | {
                "nticks": max(int(across / (5.2 * font)) + 1, 4)
            }
            y = _axis(y_title, [y0, y1], f"x{suffix}", font)
            if names:
                y |= {"tickvals": list(range(len(names))), "ticktext": [escaped(name) for name in names]}
                y |= {"range": [len(names) - 0.4, -0.6], "showticklabels": column == 0, "ticks": ""}
            layout[f"xaxis{suffix}"], layout[f"yaxis{suffix}"] = (
                x | _thinned(panel.x, across, font),
                y | _thinned(panel.y, tall, font, upright=True),
            )
            small = f'<span style="color:{MUTED};font-size:{font * 0.85:.1f}px">{{}}</span>'
            words = [*(f"<b>{text}</b>" for text in titles[i]), *map(small.format, notes[i])]
            annotations.append(_text("<br>".join(words), x0, y1, yshift=2, yanchor="bottom"))
            for trace in traces:
                if self.colour_bars and trace["xaxis"] == f"x{suffix}":
                    _add_colour_bar(trace, x1, y0, y1, font)
        layout |= {
            "width": width,
            "height": round(top + plot + bottom),
            "template": {"layout": {}},
            "margin": {"l": left, "r": right, "t": top, "b": bottom},
            "font": {"family": FONT, "size": font, "color": INK},
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "barmode": "stack",
            "hovermode": "closest",
            "hoverlabel": {"namelength": -1},
            "annotations": [annotation for annotation in annotations if annotation["text"]],
            "showlegend": any(trace["showlegend"] for trace in traces),
            "legend": {"orientation": "h", "x": 0, "y": -4.2 * font / plot, "yanchor": "top"}
            | {"traceorder": "normal", "itemwidth": 36, "maxheight": 2000},
        }
        return {"data": traces, "layout": layout}


def _wrapped(text: str, room: float, font: float) -> list[str]:
    return [escaped(line) for line in textwrap.wrap(text, max(int(room / (LETTER * 0.92 * font)), 8))]


def _thinned(axis: dict[str, Any], room: float, font: int, upright: bool = False) -> dict[str, Any]:
    """With every second or third of its named ticks, if there is no room for them all."""
    words = axis.get("ticktext", [])
    each = 1.1 * font if upright else (max(map(len, words), default=0) * 0.5 + 0.3) * font
    step = math.ceil(len(words) * each / room)
    return axis | {key: axis[key][::step] for key in ("tickvals", "ticktext") if step > 1}


def _placed(panels: list[Panel]) -> list[Trace]:
    """Each trace on its panel's axes. One legend entry stands for a group in every panel."""
    traces, listed = [], set()
    for i, panel in enumerate(panels):
        suffix = str(i + 1) if i else ""
        for trace in panel.traces:
            shown = trace.get("showlegend", False) and trace["legendgroup"] not in listed
            if shown:
                listed.add(trace["legendgroup"])
            traces.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "showlegend": shown})
    return traces


def _legend_rows(traces: list[Trace], room: float, font: int) -> int:
    """An estimate. If it falls short, plotly widens the margin."""
    widths = [len(html.unescape(t["name"])) * 0.85 * LETTER * font + 48 for t in traces if t["showlegend"]]
    if sum(widths) < room:
        return len(widths[:1])
    return math.ceil(len(widths) / max(room // max(widths), 1))


def _axis(title: str, domain: list[float], anchor: str, font: int) -> dict[str, Any]:
    return {
        "domain": domain,
        "anchor": anchor,
        "title": _axis_title(title, font),
        "tickfont": {"size": font * 0.9},
        "gridcolor": GRID,
        "zeroline": False,
        "showline": True,
        "linecolor": "#9aa5b1",
        "ticks": "outside",
        "ticklen": 3,
        "tickcolor": "#9aa5b1",
        "tickangle": 0,
        "tickformat": ",.6~g",
    }


def _axis_title(text: str, font: int) -> dict[str, Any]:
    return {"text": escaped(text), "standoff": 6, "font": {"color": MUTED, "size": font}}


def _text(text: str, x: float, y: float, **options: Any) -> dict[str, Any]:
    place = {"x": x, "y": y, "xref": "paper", "yref": "paper", "xanchor": "left"}
    return {"text": text, "showarrow": False, "align": "left", **place, **options}


def _add_colour_bar(trace: Trace, x: float, low: float, high: float, font: int) -> None:
    bar = {"x": x, "y": low, "yanchor": "bottom", "len": high - low, "thickness": 0.7 * font, "ypad": 0}
    bar |= {"xpad": 5, "outlinewidth": 0, "tickfont": {"size": font * 0.8}, "tickformat": ",.6~g"}
    if trace["type"] == "heatmap":
        trace["colorbar"] = bar
    elif "colorscale" in trace.get("marker", {}):
        trace["marker"] = trace["marker"] | {"colorbar": bar, "showscale": True}
