"""The round loop. It runs compiled around a compiled policy, and as plain Python around any other."""

from banditsweep.algorithms.kernels.arrays import Arms2, Doubles2, Flags2, Floats3, Integers, Integers2
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.kernels.system import clock
from banditsweep.algorithms.policy import DIVERGED, Policy, Round
from banditsweep.engine.pending import NONE, Pending


class Loop(Part):
    policy: Policy
    pending: Pending
    decisions: int  # made so far
    is_waiting: bool  # the policy, for `catch_up`; then `deliver` has to finish the round
    has_diverged: bool
    times_selects: bool
    select_seconds: float

    def __init__(self, policy: Policy, pending: Pending, times_selects: bool) -> None:
        self.policy, self.pending, self.times_selects = policy, pending, times_selects

    @compiled
    def play(
        self,
        contexts: Floats3,
        items: Integers2,
        offered: Flags2,
        due: Integers,
        rewards: Doubles2,
        arms: Arms2,
    ) -> None:
        """Play a round for each row of `arms`, and put the choices there. It stops short if the policy asks
        for Python or diverges. `rewards` are what each arm would pay, of which the policy gets its own arms'
        when they are `due`. If that is empty, it gets one arm's at once.
        """
        policy, first, times_selects, played = self.policy, self.decisions + 1, self.times_selects, 0
        is_single, is_prompt = arms.shape[1] == 1, len(due) == 0
        for played in range(len(arms)):
            round = Round(first + played, contexts[played], items[played], offered[played])
            start = self.now() if times_selects else 0.0
            if is_single:
                arms[played, 0] = arm = policy.select(round)
            else:
                arm = policy.select_several(round, arms[played])
            if times_selects:
                self.select_seconds += self.now() - start
            if arm == DIVERGED:
                self.has_diverged = True
                break
            if is_prompt:
                is_waiting = policy.update(round, arm, rewards[played, arm])
            else:
                self.pending.add(round, arms[played], rewards[played], due[played])
                is_waiting = self.deliver(round.number)
            if is_waiting:
                self.is_waiting = True
                break
        self.decisions = first + played

    @compiled
    def deliver(self, number: int) -> bool:
        """The rewards that are due after this round. Returns whether it had to stop for `catch_up`."""
        pending = self.pending
        slot = pending.take(number)
        while slot != NONE:
            round = Round(number, pending.contexts[slot], pending.items[slot], pending.offered[slot])
            if self.policy.update(round, pending.arms[slot], pending.rewards[slot]):
                return True
            slot = pending.take(number)
        return False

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
