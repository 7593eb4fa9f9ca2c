import re
import shutil
import struct
from pathlib import Path

import pytest

from banditsweep.results.report import page as page_module
from tests.results.sweeps import LABELS, Sweep

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")

# Pairs of texts in one figure that cover each other, and texts that leave it.
OVERLAPS = """plot => {
  const frame = plot.getBoundingClientRect(), found = [];
  const texts = [...plot.querySelectorAll(".main-svg text")].filter(t => t.textContent.trim())
    .map(t => [t.textContent, t.getBoundingClientRect()]).filter(([, box]) => box.width);
  texts.forEach(([text, a], i) => {
    if (a.left < frame.left - 1 || a.right > frame.right + 1
        || a.top < frame.top - 1 || a.bottom > frame.bottom + 1)
      found.push([plot.dataset.name, text]);
    for (const [other, b] of texts.slice(i + 1))
      if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
          && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3)
        found.push([plot.dataset.name, text, other]);
  });
  return found;
}"""


@needs_chromium
def test_the_report_works_offline_in_a_browser(handmade):
    playwright = pytest.importorskip("playwright.sync_api")
    _, results = handmade
    address = Path(results.report()).as_uri()
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_context(offline=True, viewport={"width": 1200, "height": 900}).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(str(complaint)))
        page.goto(address)

        plots = page.locator(".plot").all()
        kinds = {plot.get_attribute("data-name").partition("-")[2] for plot in plots}
        assert kinds == {
            "against-beta",
            "against-width",
            *("regret", "optimal", "reward", "distance", "recorded-sigma", "time", "time-by-arms", "arms"),
            *(
                "heatmap-ead",
                "setting-beta",
                "setting-width",
                "compute",
                "differences",
                "history",
                "importances",
            ),
        }
        overlaps = []
        for plot in plots:
            plot.evaluate("plot => plot.scrollIntoView()")
            playwright.expect(plot).to_have_class(re.compile("drawn"), timeout=60_000)
            assert plot.locator(".js-line, .point, .hm image").count()
            overlaps += plot.evaluate(OVERLAPS)
        assert overlaps == []

        regret = page.locator("#figure-main-regret")
        assert regret.locator(".legendtext").all_text_contents() == ["ead", LABELS[0], *LABELS[2:], "random"]
        drawn = regret.locator(".plot").evaluate(
            "p => p._fullData.find(t => t.showlegend && t.name == 'ead').y.at(-1)"
        )
        assert drawn == pytest.approx(results.summary(algorithm="ead").regret[0])
        lines = regret.locator(".scatterlayer .trace")
        before = lines.count()
        regret.locator(".legendtoggle").first.click()
        playwright.expect(lines).to_have_count(
            before - 2 * 3, timeout=60_000
        )  # two panels; a line and a band

        assert page.locator("h1").text_content() == "<i>all</i>"
        assert page.locator("table").first.locator("td.word").all_text_contents() == [
            "random",
            "ead",
            *LABELS,
        ]
        assert page.locator("#failures pre").text_content() == "ValueError: <b>broken</b>"
        assert page.locator("[data-title*='Cloud'], [data-title*='Share'], a[href^='http']").count() == 0
        assert complaints == []
        assert [url for url in requests if not url.startswith(("data:", "blob:", "file:"))] == []
        assert len([url for url in requests if url.startswith("file:")]) == 1
        browser.close()


def text_of(results):
    return re.sub(r"<script.*?</script>", "", Path(results.report()).read_text(encoding="utf-8"), flags=re.S)


def test_the_answer_comes_first_and_says_how_sure_it_is(tmp_path):
    sweep = Sweep(tmp_path)
    for dataset, misses in {"easy": (0.05, 0.6), "hard": (0.3, 0.3), "broken": (0.05, 0.6)}.items():
        sweep.add("a", misses[0], dataset=dataset, failed=[3] * (dataset == "broken"))
        sweep.add("b", misses[1], dataset=dataset)
    page = text_of(sweep.save())
    assert re.findall(r'class="badge (\w+)"', page) == ["clear", "close", "open"]
    parts = [
        "clear on 1 of 3",
        "Beats the next, b, by",
        "<table",
        'class="chart"',
        "<h2>Failures",
        "Abacus",
        "numpy 2.0",
    ]
    places = [page.index(part) for part in [*parts, "rounds = 1<"]]
    assert places == sorted(places)


def test_times_are_drawn_only_where_they_tell_something_new(tmp_path):
    sweep = Sweep(tmp_path)
    for experiment, algorithms in {"one": "a", "main": "abc", "again": "ab", "other": "ad"}.items():
        for algorithm in algorithms:
            sweep.add(algorithm, experiment=experiment)
    sweep.add("a", experiment="asked", solo=True)
    drawn = re.findall(r'id="figure-(\w+-(?:time|compute))"', text_of(sweep.save()))
    assert drawn == ["main-time", "main-compute", "other-time", "other-compute", "asked-time"]


def test_a_full_page_says_what_it_left_out(tmp_path, monkeypatch):
    sweep = Sweep(tmp_path)
    for experiment in ("one", "two"):
        for i in range(3):
            sweep.add(f"a{i}", experiment=experiment)
    monkeypatch.setattr(page_module, "FIGURE_BYTES", 25_000)
    page = text_of(sweep.save())
    assert "figure-one-regret" in page and "figure-two-regret" in page
    assert page.count("This page had no room for") == 2


@needs_chromium
@pytest.mark.full
def test_images_are_seven_inches_wide(tmp_path):
    pytest.importorskip("kaleido")
    sweep = Sweep(tmp_path)
    sweep.add("$a$ <b>", experiment="../up")
    sweep.save().report(["png", "pdf", "svg"])
    stem = tmp_path / "figures" / "_up-regret"
    assert struct.unpack(">I", stem.with_suffix(".png").read_bytes()[16:20]) == (7 * 300,)
    width = re.search(rb"/MediaBox \[0 0 ([\d.]+)", stem.with_suffix(".pdf").read_bytes())[1]
    assert float(width) == pytest.approx(7 * 72, abs=2)
    assert "$a$ &lt;b&gt;" in stem.with_suffix(".svg").read_text().replace("&#60;", "&lt;").replace(
        "&#62;", "&gt;"
    )
