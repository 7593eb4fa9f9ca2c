"""The round loop. It runs compiled around a compiled policy, and as plain Python around any other."""

import numpy as np

from banditsweep.algorithms.kernels.arrays import Arms, Doubles2, Flags, Floats, Floats3, Integers2
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.kernels.system import clock
from banditsweep.algorithms.policy import DIVERGED, EVERY_ARM, Policy, Round


class Loop(Part):
    policy: Policy
    offered: Flags  # in every round; empty, so all
    decisions: int  # made so far
    is_waiting: bool  # the policy, for `catch_up`
    has_diverged: bool
    times_selects: bool
    select_seconds: float

    def __init__(self, policy: Policy, times_selects: bool) -> None:
        self.policy, self.times_selects, self.offered = policy, times_selects, EVERY_ARM

    @compiled
    def play(self, contexts: Floats3, items: Integers2, rewards: Doubles2, arms: Arms) -> None:
        """Play a round for each of `arms`, and put the choices there. It stops short if the policy asks for
        Python or diverges. `rewards` are what each arm would pay, of which the policy gets its own arm's.
        """
        policy, first, times_selects, played = self.policy, self.decisions + 1, self.times_selects, 0
        for played in range(len(arms)):
            round = Round(first + played, contexts[played], items[played], self.offered)
            start = self.now() if times_selects else 0.0
            arms[played] = arm = policy.select(round)
            if times_selects:
                self.select_seconds += self.now() - start
            if arm == DIVERGED:
                self.has_diverged = True
                break
            if policy.update(round, arm, rewards[played, arm]):
                self.is_waiting = True
                break
        self.decisions = first + played

    @compiled
    def now(self) -> float:
        return clock()


class GpuLoop(Loop):
    """To tell the time it waits for the GPU, which works behind the host."""

    def now(self) -> float:
        import torch

        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return clock()


class Scorer(Part):
    """Keeps what a policy must not see: each round's reward as it was paid, and its regret."""

    rewards: Floats
    regrets: Floats
    reward: float  # their sums
    regret: float

    def __init__(self, rounds: int) -> None:
        self.rewards, self.regrets = np.empty(rounds, np.float32), np.empty(rounds, np.float32)

    @compiled
    def add(self, first: int, arms: Arms, expected: Doubles2, paid: Doubles2) -> None:
        for index, arm in enumerate(arms):
            best = expected[index, 0]
            for other in expected[index]:
                best = other if other > best else best
            reward, regret = np.float32(paid[index, arm]), np.float32(best - expected[index, arm])
            self.rewards[first + index], self.regrets[first + index] = reward, regret
            self.reward, self.regret = self.reward + np.float64(reward), self.regret + np.float64(regret)
