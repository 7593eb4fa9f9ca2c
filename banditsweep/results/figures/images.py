"""Figures as PNG, PDF or SVG at print size."""

import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from banditsweep.errors import InputError, suggest
from banditsweep.results.figures.chart import PRINT, Chart
from banditsweep.results.store import Folder

FORMATS = ("png", "pdf", "svg")
PNG_SCALE = 300 / 96  # dots per inch, over those of a CSS pixel


def check(formats: Sequence[str]) -> None:
    for format in formats:
        if format not in FORMATS:
            raise InputError(f"images: there is no format {format!r}. {suggest(format, FORMATS)}")
    if formats and not find_spec("kaleido"):
        raise InputError("images: they need kaleido, which is not installed. Run: pip install kaleido")


def write_images(folder: Folder, into: str, charts: Mapping[str, Chart], formats: Sequence[str]) -> None:
    """Write `<into>/<name>.<format>`, with no title or caption: a paper has its own."""
    import kaleido
    from kaleido.errors import ChromeNotFoundError

    with tempfile.TemporaryDirectory() as scratch:
        jobs = []
        for name, chart in charts.items():
            figure = chart.figure(PRINT, heading=False)
            size = {key: figure["layout"][key] for key in ("width", "height")}
            for format in dict.fromkeys(formats):
                options = {"format": format, "scale": PNG_SCALE if format == "png" else 1, **size}
                jobs.append({"fig": figure, "path": Path(scratch, f"{name}.{format}"), "opts": options})
        try:
            # Left to itself, kaleido fetches MathJax from the web.
            kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
        except ChromeNotFoundError:
            raise InputError(
                "images: they need Chrome or Chromium, and neither was found. Install one, or set "
                "BROWSER_PATH to it. The report itself is written."
            ) from None
        for file in Path(scratch).iterdir():
            folder.write(f"{into}/{file.name}", file.read_bytes())
