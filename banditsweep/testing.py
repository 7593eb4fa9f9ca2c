"""The contract that every algorithm must keep, as a pytest suite for your own.

from banditsweep.testing import Contract

class TestMine(Contract):
    use = "my_policy.py:MyPolicy"  # relative to the test file
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args, get_origin

import numpy as np
import pytest
from pydantic import ValidationError

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.registry import resolve, with_networks
from banditsweep.datasets.problem import Block, Encoding, Problem, Shape
from banditsweep.engine.playing import play
from banditsweep.engine.trial import Setup, Trial
from banditsweep.errors import InputError
from banditsweep.outcome import Outcome
from banditsweep.plugins.by_value import as_plugin, name_of
from banditsweep.seeding import generator

ENCODINGS: tuple[Encoding, ...] = ("disjoint", "shared", "per_arm")


class Easy(Problem):
    """Three arms, of which one pays: the first in half of the rounds. A noisy feature points to it."""

    def __init__(self, encoding: Encoding) -> None:
        self.shape = Shape(
            3, 5, encoding, items=6 * (encoding == "per_arm"), one_pays=True, unit_rewards=True
        )
        self.fingerprint = f"easy {encoding}"

    def blocks(self, seed: int) -> Iterator[Block]:
        rng, rounds = generator(seed, "easy"), self.shape.block_rounds
        while True:
            pays = rng.multinomial(1, [0.5, 0.25, 0.25], rounds).astype(np.float32)
            if self.shape.encoding == "per_arm":
                contexts = 0.2 * rng.standard_normal((rounds, 3, 5), np.float32)
                contexts[..., 0] += pays
                yield Block(contexts, pays, items=np.arange(3) + 3 * rng.integers(2, size=(rounds, 3)))
            else:
                contexts = 0.2 * rng.standard_normal((rounds, 5), np.float32)
                contexts[:, :3] += pays
                yield Block(contexts, pays)


class Contract:
    """Subclass it under a name that starts with `Test`.

    Attributes:
        use: As in a sweep.
        settings: Any that differ from the defaults, a `network` of your own included.
        encodings: Those that the algorithm is meant for.
        changes: For a setting whose effect the suite cannot find alone: other settings under which it
            matters, with the value to try for it.
        stops: The rounds after which a trial is saved and restored.
    """

    use: ClassVar[str | type]
    settings: ClassVar[dict[str, Any]] = {}
    encodings: ClassVar[Sequence[Encoding]] = ENCODINGS
    changes: ClassVar[dict[str, dict[str, Any]]] = {}
    stops: ClassVar[Sequence[int]] = (*range(1, 13), 37, 99, 100, 101, 200, 256, 257, 300)

    @pytest.fixture(params=ENCODINGS)
    def problem(self, request: pytest.FixtureRequest) -> Problem:
        if request.param not in self._encodings():
            pytest.skip(f"not meant for the {request.param} encoding")
        return Easy(request.param)

    @cached_property
    def algorithm(self) -> Algorithm:
        base, network = (
            Path(inspect.getfile(type(self))).parent,
            as_plugin(self.settings.get("network", "mlp")),
        )
        return with_networks(resolve(as_plugin(self.use), base), [network], base)

    def _encodings(self) -> list[Encoding]:
        return list(filter(self.algorithm.serves, self.encodings))

    def _given(self) -> dict[str, Any]:
        network = self.settings.get("network")
        return self.settings | ({"network": name_of(network)} if callable(network) else {})

    def play(
        self, problem: Problem, rounds: int, trials: Sequence[tuple[int, dict[str, Any]]]
    ) -> list[Outcome]:
        """Each (seed, changed settings) in turn, with the parameters recorded at the end if there are any."""
        return self._played(
            [Trial("", self._setup(problem, rounds, changed), seed) for seed, changed in trials]
        )

    def _setup(self, problem: Problem, rounds: int, changed: dict[str, Any]) -> Setup:
        algorithm = self.algorithm
        settings = algorithm.settings(**self._given() | changed)
        algorithm.check(settings, algorithm.game(problem, rounds))
        record = {"parameters": rounds} if "parameters" in algorithm.records else {}
        return Setup(algorithm, settings, problem, rounds, False, record, algorithm.use)

    def _played(self, trials: Sequence[Trial]) -> list[Outcome]:
        outcomes = list(play(trials))
        for outcome in outcomes:
            if outcome.error:
                pytest.fail(f"{self.algorithm.use} failed: {outcome.error}")
        return outcomes

    def test_learns_an_easy_problem(self, problem: Problem) -> None:
        outcomes = self.play(problem, 600, [(seed, {}) for seed in range(5)])
        late = np.median([np.mean(np.asarray(outcome.regrets)[300:]) for outcome in outcomes])
        # Uniform play loses 2/3 a round, and the best fixed arm 1/2.
        assert late < (0.3 if self.algorithm.contextual else 0.62), f"it still loses {late:.2f} a round"

    def test_a_trial_is_the_same_alone_and_after_others(self, problem: Problem) -> None:
        first, *_, again = self.play(problem, 120, [(3, {}), (1, {}), (1, {}), (3, {})])
        assert first.trace() == again.trace(), (
            "it keeps something from trial to trial, or has chance of its own"
        )

    def test_a_short_run_is_the_prefix_of_a_long_one(self, problem: Problem) -> None:
        if "rounds" in self.algorithm.told:
            pytest.skip("it is told its rounds")
        [short], [long] = self.play(problem, 130, [(0, {})]), self.play(problem, 300, [(0, {})])
        np.testing.assert_array_equal(short.arms, np.asarray(long.arms)[:130])

    def test_a_saved_trial_goes_on_as_the_unbroken_one(self, problem: Problem) -> None:
        stops = self.stops
        whole = replace(self._setup(problem, stops[-1], {}), may_go_on=True)
        if not whole.can_go_on:
            pytest.skip("it is told its rounds")
        [unbroken], shorter = self._played([Trial("", whole, 2)]), None
        for stop in stops:
            if shorter and shorter.arms is not None and stop == stops[1]:
                shorter.arms[0] = not shorter.arms[0]
            [shorter] = self._played([Trial("", replace(whole, rounds=stop), 2, shorter)])
            if shorter.policy is None:
                pytest.skip("its state does not pickle exactly, so a longer trial starts from round 1")
        assert shorter and shorter.arms is not None and unbroken.arms is not None
        # The first arm was changed, which only playing that round again would undo.
        assert shorter.arms[0] != unbroken.arms[0], "its state could not be restored"
        shorter.arms[0] = unbroken.arms[0]
        assert shorter.trace() == unbroken.trace(), "it has state that pickling loses"

    def test_every_setting_has_an_effect(self) -> None:
        settings = self.algorithm.settings(**self._given())
        names = set(self.algorithm.settings.model_fields)
        if isinstance(settings, ModelSettings) and settings.own_network:
            names -= {"network", "width", *settings.idle_under(settings.network)}
        idle = [name for name in sorted(names) if not self._matters(name)]
        assert not idle, f"no value tried for {idle} changed anything; `changes` can say what to try"

    def _matters(self, name: str) -> bool:
        given = {**_MODEL_CHANGES, **self.changes}.get(name, {})
        context = {other: value for other, value in given.items() if other != name}
        current = dict(self.algorithm.settings(**self._given() | context))
        for encoding in self._encodings():
            for value in [given[name]] if name in given else self._values(name, current):
                try:
                    [changed] = self.play(Easy(encoding), 110, [(0, {**context, name: value})])
                except InputError:
                    return True  # refused, which is not ignored
                key = (encoding, repr(context))
                traces = vars(self).setdefault("_unchanged", {})
                if key not in traces:
                    traces[key] = self.play(Easy(encoding), 110, [(0, context)])[0].trace()
                if changed.trace() != traces[key]:
                    return True
        return False

    def _values(self, name: str, current: dict[str, Any]) -> list[Any]:
        """Valid values to try in place of the current one."""
        kind, value = self.algorithm.settings, current[name]
        annotation = kind.model_fields[name].annotation
        if get_origin(annotation) is Literal:
            tried = list(get_args(annotation))
        elif isinstance(value, bool):
            tried = [not value]
        elif isinstance(value, float):
            tried = [value * 0.5, value * 3, value * 0.1, value * 30, 0.05]
        else:
            tried = [value // 2, value + 2] if isinstance(value, int) else [8]
        valid = []
        for other in tried:
            try:
                kind(**{**current, name: other})
            except ValidationError:
                continue
            valid += [other] * (other != value)
        return valid


_MODEL_CHANGES: dict[str, dict[str, Any]] = {
    "average": {"train_every": 5, "average": 5},
    "hidden": {"hidden": [7, 5]},
    "early_rounds": {"train_every": 10, "early_rounds": 30},
    "early_train_every": {"early_rounds": 30, "early_train_every": 7},
    "stop_loss": {"steps": 3, "stop_loss": 10.0},
    "stop_over": {"steps": 3, "stop_loss": 10.0, "batch_size": 16},
}
