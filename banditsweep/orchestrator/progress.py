"""What a run says on standard error: a bar on a terminal, and plain lines in a log."""

import sys
import time
from contextlib import suppress
from typing import Any

from banditsweep.orchestrator.options import duration_text

REMIND_EVERY = 60.0  # seconds


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._start = self._shown = time.monotonic()
        self._is_terminal = not quiet and sys.stderr.isatty()
        self._bar: Any = None
        self._reminded: dict[str, float] = {}

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def inform(self, text: str) -> None:
        """Routine news, which `quiet` drops."""
        if not self._quiet:
            self.say(text)

    def inform_once(self, text: str) -> None:
        if text and text not in self._reminded:
            self._reminded[text] = time.monotonic()
            self.inform(text)

    def say(self, text: str) -> None:
        if self._bar is not None:
            self._bar.console.out(text, highlight=False)
        else:
            with suppress(OSError):  # a closed pipe or a full log must not cost the run
                print(text, file=sys.stderr, flush=True)

    def remind(self, text: str) -> None:
        """Say it, unless that was done in the last minute."""
        if time.monotonic() - self._reminded.get(text, -REMIND_EVERY) >= REMIND_EVERY:
            self._reminded[text] = time.monotonic()
            self.say(text)

    def pass_on(self, printed: str) -> None:
        """Pass on what a trial printed."""
        if printed:
            self.say(printed.removesuffix("\n"))

    def is_due(self) -> bool:
        # A log gets a line every 5 seconds at first, and one a minute in the end.
        interval = 0.2 if self._is_terminal else min(60.0, max(5.0, self.seconds / 10))
        return not self._quiet and time.monotonic() - self._shown >= interval

    def show(self, done: int, under_way: float, total: int, failed: int, outlook: str) -> None:
        self._shown = time.monotonic()
        share = min(1.0, (done + under_way) / max(1, total))
        text = f"{share:4.0%}  {done:,} of {total:,} trials" + (f", {failed:,} failed" if failed else "")
        text += f"; {duration_text(self.seconds)} so far, {outlook}"
        if not self._is_terminal:
            self.say(text)
            return
        if self._bar is None:
            from rich import console, progress

            columns = (
                progress.BarColumn(bar_width=24),
                progress.TextColumn("{task.description}", markup=False),
            )
            self._bar = progress.Progress(
                *columns,
                console=console.Console(stderr=True),
                transient=True,
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._bar.add_task(text, total=1.0)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=share, description=text, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
