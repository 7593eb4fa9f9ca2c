"""The `plot_…` methods of `Results`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from banditsweep.errors import InputError, suggest
from banditsweep.results.analysis.labels import grouped
from banditsweep.results.analysis.snapshot import Filter, Snapshot, Variant
from banditsweep.results.figures import rounds, searches, standings, timing, trends
from banditsweep.results.figures.chart import Chart
from banditsweep.results.figures.style import Studio

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_FINISHED = "a finished trial"
_TIMED = "a finished trial with a time of its own, which in a store of format 1 or 2 means `solo = true`"
_ARMS = "a data set with a list of `arms`"


class Filters(TypedDict, total=False):
    experiment: Filter
    dataset: Filter
    algorithm: Filter


class Plots(ABC):
    """Each method returns a plotly figure of the first experiment that allows it, among those chosen."""

    @abstractmethod
    def _now(self) -> Snapshot: ...

    def _plot(self, draw: Callable[..., Chart | None], needs: str, filters: Filters, *options: Any) -> Figure:
        import plotly.graph_objects as go

        studio = Studio(self._now())
        for variants in grouped(self._chosen(filters), lambda v: v.experiment).values():
            if chart := draw(studio, variants, *options):
                return go.Figure(studio.marked(chart).figure())
        raise InputError(f"There is nothing to draw: this figure needs {needs}.")

    def _chosen(self, filters: Filters) -> list[Variant]:
        for name in filters.keys() - Filters.__annotations__.keys():
            raise InputError(f"This figure has no option {name!r}. {suggest(name, Filters.__annotations__)}")
        return self._now().select(**filters)

    def _check_hardware(self, hardware: str | None) -> None:
        _check("hardware", hardware, self._now().column("hardware"))

    def plot_regret(self, *, clip: bool = True, **filters: Unpack[Filters]) -> Figure:
        """Cumulative regret with 95% bands, a panel a problem. `clip` lets `random` leave the scale."""
        return self._plot(rounds.regret, _FINISHED, filters, clip)

    def plot_optimal(self, **filters: Unpack[Filters]) -> Figure:
        """The share of rounds with no regret, by round."""
        return self._plot(rounds.optimal, _FINISHED, filters)

    def plot_reward(self, **filters: Unpack[Filters]) -> Figure:
        """The mean reward, by round."""
        return self._plot(rounds.reward, _FINISHED, filters)

    def plot_distance(self, **filters: Unpack[Filters]) -> Figure:
        """The distance of each seed's parameters from the mean of the seeds' last ones, by round."""
        return self._plot(rounds.distance, "finished trials with `record = { parameters = 50 }`", filters)

    def plot_diagnostic(self, name: str | None = None, **filters: Unpack[Filters]) -> Figure:
        """A recorded diagnostic by round; by default the first."""
        _check("recorded diagnostic", name, rounds.diagnostic_names(self._now().variants))
        return self._plot(
            rounds.diagnostic, "finished trials with a diagnostic under `record`", filters, name
        )

    def plot_setting(self, name: str | None = None, **filters: Unpack[Filters]) -> Figure:
        """Regret curves across the values of an algorithm's or a data set's axis; by default the first."""
        _check("axis", name, rounds.setting_names(self._now().variants))
        return self._plot(rounds.setting, "finished trials with a setting given as a list", filters, name)

    def plot_heatmap(self, x: str | None = None, y: str | None = None, **filters: Unpack[Filters]) -> Figure:
        """Regret over two settings, from axes or from a search; by default the first two."""
        now = self._now()
        names = [name for variant in now.variants for name in variant.axes]
        for name in (x, y):
            _check(
                "axis or searched setting", name, names + [n for s in now.searches for n in s.spec["space"]]
            )
        return self._plot(
            searches.heatmap, "an algorithm with two axes, or a search over two settings", filters, x, y
        )

    def plot_arms(self, **filters: Unpack[Filters]) -> Figure:
        """Final regret against the number of arms."""
        return self._plot(trends.regret, f"finished trials on {_ARMS}", filters, "arms")

    def plot_against(self, name: str | None = None, **filters: Unpack[Filters]) -> Figure:
        """Final regret against a numeric axis of a data set or an algorithm, such as `delay`."""
        _check("numeric axis", name, trends.numeric_axes(self._now().variants))
        return self._plot(trends.regret, "finished trials with a number given as a list", filters, name)

    def plot_differences(
        self, baseline: str | None = None, *, at: int | None = None, **filters: Unpack[Filters]
    ) -> Figure:
        """Differences paired by seed, from `baseline` or else from the best on each problem."""
        if baseline is not None and "experiment" not in filters:
            chosen = self._now().select(dataset=filters.get("dataset"))
            filters["experiment"] = [v.experiment for v in chosen if baseline in (v.label, v.algorithm)][:1]
        return self._plot(standings.differences, "two variants that finished one seed", filters, baseline, at)

    def plot_time(self, *, hardware: str | None = None, **filters: Unpack[Filters]) -> Figure:
        """Time per round, on one kind of hardware: by default the commonest."""
        self._check_hardware(hardware)
        return self._plot(timing.time, _TIMED, filters, hardware)

    def plot_time_by_arms(self, *, hardware: str | None = None, **filters: Unpack[Filters]) -> Figure:
        """Time per round against the number of arms."""
        self._check_hardware(hardware)
        return self._plot(timing.time_by_arms, f"{_ARMS}, and {_TIMED}", filters, hardware)

    def plot_compute(
        self, cost: str | None = None, *, hardware: str | None = None, **filters: Unpack[Filters]
    ) -> Figure:
        """Regret against "seconds" (the default) or "gradient_steps"."""
        self._check_hardware(hardware)
        return self._plot(timing.compute, _TIMED if cost == "seconds" else _FINISHED, filters, cost, hardware)

    def plot_history(self, **filters: Unpack[Filters]) -> Figure:
        """The regret of each search's points in the order asked, and the lowest so far."""
        return self._plot(searches.history, "a search with a finished point", filters)

    def plot_importances(self, **filters: Unpack[Filters]) -> Figure:
        """The share of the variance of regret that each searched setting explains."""
        return self._plot(searches.importances, "a search over two settings or more", filters)


def _check(kind: str, name: str | None, known: list[str]) -> None:
    if name is not None and name not in known:
        raise InputError(f"This sweep has no {kind} {name!r}. {suggest(name, known)}")
