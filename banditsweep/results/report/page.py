"""`report.html`: one page that opens offline, with the answer first."""

import base64
import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from importlib.resources import files
from itertools import zip_longest
from typing import Any

import jinja2
import numpy as np

from banditsweep import __version__
from banditsweep.results import wording
from banditsweep.results.analysis import provenance, status
from banditsweep.results.analysis.labels import grouped
from banditsweep.results.analysis.snapshot import Snapshot, gap_notes
from banditsweep.results.figures import images
from banditsweep.results.figures.chart import Chart
from banditsweep.results.figures.style import Studio
from banditsweep.results.report.sections import Section, section
from banditsweep.results.store import layout
from banditsweep.results.tables import summaries
from banditsweep.results.tables.columns import free_name

FIGURE_BYTES = 7_500_000  # of the page's 15 MB; plotly takes 5, and tables the rest
MOST_PANELS = 30
MOST_CELLS = 4000  # in one table


class Gallery:
    """Figures as JSON for the page. An array is written once, however many traces use it."""

    def __init__(self) -> None:
        self.figures: dict[str, str] = {}
        self.arrays: dict[tuple[str, str], int] = {}
        self.size = 0

    def add(self, name: str, chart: Chart) -> bool:
        """False, with nothing added, if there is no room for it."""
        before = len(self.arrays)
        text = json.dumps(self._plain(chart.figure(heading=False)), separators=(",", ":"), allow_nan=False)
        text = text.replace("<", "\\u003c")  # so that no label can end the script element
        new = list(self.arrays)[before:]
        size = len(text) + sum(len(data) + 26 for _, data in new)
        if self.size + size > FIGURE_BYTES:
            for key in new:
                del self.arrays[key]
            return False
        self.figures[name] = text
        self.size += size
        return True

    def _plain(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._plain(item) for key, item in value.items() if item is not None}
        if isinstance(value, np.ndarray) and len(value) > 16:
            kind = "i4" if value.dtype.kind == "i" else "f4"
            key = kind, base64.b64encode(value.astype(f"<{kind}").tobytes()).decode()
            return {"$array": self.arrays.setdefault(key, len(self.arrays))}
        if isinstance(value, np.ndarray | np.generic):
            return self._plain(value.tolist())
        if isinstance(value, list):
            return [self._plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value


def _draw(studio: Studio, sections: Sequence[Section], everything: bool) -> tuple[Gallery, dict[str, Chart]]:
    """Each experiment gets its first figure before any gets its second, in case the page fills up."""
    gallery, charts = Gallery(), {}
    taken: set[str] = set()
    for drawings in zip_longest(*(each.drawings for each in sections)):
        for each, drawing in zip(sections, drawings, strict=True):
            if drawing is None or (chart := drawing()) is None:
                continue
            chart = studio.marked(chart)
            name = free_name(
                re.sub(r"[^\w-]+", "_", f"{each.name}-{chart.name}", flags=re.ASCII)[:120], "_", taken
            )
            if len(chart.panels) > MOST_PANELS:
                warning = f"Only the first {MOST_PANELS} of {len(chart.panels):,} panels are drawn."
                chart = replace(chart, panels=chart.panels[:MOST_PANELS], warnings=[*chart.warnings, warning])
            if everything:
                charts[name] = chart
            if gallery.add(name, chart):
                each.charts.append((name, chart))
            else:
                each.left_out += 1
    return gallery, charts


def write_report(snapshot: Snapshot, formats: Sequence[str]) -> str:
    images.check(formats)
    studio = Studio(snapshot)
    experiments = grouped(snapshot.variants, lambda v: v.experiment).values()
    sections = [section(studio, variants) for variants in experiments]
    gallery, charts = _draw(studio, sections, bool(formats))
    finished = snapshot.index["finished_at"].cast("int64").to_pylist()
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.from_string(_asset("banditsweep.results.report", "report.html")).render(
        manifest=snapshot.manifest,
        sections=sections,
        counts=status.counts(snapshot.variants),
        failures=status.failures(snapshot),
        winners=summaries.winners_table(snapshot.searches),
        gaps=gap_notes(snapshot.variants),
        provenance=provenance.machines(snapshot),
        colours={variant.label: studio.look(variant).colour for variant in snapshot.variants},
        date=f"{datetime.fromtimestamp(max(finished) / 1e6):%d %B %Y}".lstrip("0") if finished else "",
        version=__version__,
        smoke=provenance.SMOKE,
        wording=wording,
        most_cells=MOST_CELLS // max(len(sections) // 4, 1),
        gallery=gallery,
        arrays=[{"dtype": kind, "bdata": data} for kind, data in gallery.arrays],
        style=_asset("banditsweep.results.report", "report.css"),
        script=_asset("banditsweep.results.report", "report.js"),
        plotly=_asset("plotly", "package_data/plotly.min.js") if gallery.figures else "",
    )
    # The plain names are those of the folder's current sweep.
    suffix = f"-{snapshot.manifest['id']}" * ("last_file" in snapshot.manifest)
    name = layout.REPORT.replace(".", f"{suffix}.")
    snapshot.folder.write(name, page.encode(errors="backslashreplace"))
    if charts:
        images.write_images(snapshot.folder, layout.IMAGES + suffix, charts, formats)
    return f"{snapshot.folder.url}/{name}"


def _asset(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")
