// Figures are drawn as they come into view, so that a long report opens at once.
const arrays = JSON.parse(document.getElementById("arrays").textContent);
const waiting = new Map();

function draw(plot) {
  const figure = waiting.get(plot);
  if (!waiting.delete(plot)) return;
  const config = {
    displaylogo: false,
    showSendToCloud: false,
    modeBarButtonsToRemove: ["select2d", "lasso2d", "zoomIn2d", "zoomOut2d"],
    toImageButtonOptions: { format: "svg", filename: plot.dataset.name },
  };
  Plotly.newPlot(plot, figure.data, figure.layout, config).then(() => plot.classList.add("drawn"));
}

const watcher = new IntersectionObserver(
  (seen) => seen.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "600px" },
);
for (const chart of document.querySelectorAll("figure.chart")) {
  const plot = chart.querySelector(".plot");
  const revive = (_, value) => (value?.$array === undefined ? value : { ...arrays[value.$array] });
  const figure = JSON.parse(chart.querySelector("script").textContent, revive);
  plot.style.height = `${figure.layout.height}px`;
  waiting.set(plot, figure);
  watcher.observe(plot);
}
addEventListener("beforeprint", () => [...waiting.keys()].forEach(draw));
