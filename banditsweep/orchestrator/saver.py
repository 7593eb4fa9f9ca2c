"""All writing of a run, on one thread of its own, so that a slow disk or bucket never leaves workers idle."""

import queue
import threading
import time
from collections.abc import Callable
from functools import partial

from banditsweep.orchestrator.options import MB
from banditsweep.results.store import StoreError, Writer

FLUSH_BYTES = 32 * MB
MOST_WAITING_BYTES = 256 * MB
OUTAGE_SECONDS = 20.0  # how long a bucket may be away before the run ends


class Saver:
    def __init__(self, writer: Writer, say: Callable[[str], None]) -> None:
        self._writer, self._say = writer, say
        self._chores: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._start = self._flushed = time.monotonic()
        self._is_flushing = self._is_abandoned = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._work, name="banditsweep-saver", daemon=True)
        self._thread.start()

    def do(self, function: Callable[..., object], *arguments: object) -> None:
        """Chores are done in order, and again after an outage."""
        self._chores.put(partial(function, *arguments))

    def keep_up(self) -> None:
        """Flush if it is time, and wait if too much is unsaved. Raises what the thread has met."""
        while True:
            if self._error is not None:
                raise self._error
            now, waiting = time.monotonic(), self._writer.waiting_bytes
            # Often at first and every half minute in the end: many small files would be slow to read.
            interval = min(30.0, max(1.0, (now - self._start) / 20))
            if (
                waiting
                and not self._is_flushing
                and (waiting >= FLUSH_BYTES or now - self._flushed >= interval)
            ):
                self._is_flushing = True
                self.do(self._flush)
            if waiting < MOST_WAITING_BYTES:
                return
            time.sleep(0.005)

    def finish(self) -> None:
        """End the thread after the chores that it has now."""
        self._chores.put(None)

    def wait(self, seconds: float | None = None) -> None:
        """Wait for the thread to end. Raises what it has met."""
        self._thread.join(seconds)
        if self._error is not None:
            raise self._error

    def abandon(self) -> None:
        """Begin no further write: the folder's lock is about to go."""
        self._is_abandoned = True

    def _flush(self) -> None:
        self._writer.flush()
        self._flushed, self._is_flushing = time.monotonic(), False

    def _work(self) -> None:
        try:
            while (chore := self._chores.get()) is not None:
                self._persist(chore)
        except BaseException as error:
            self._error = error

    def _persist(self, chore: Callable[[], object]) -> None:
        failing_since = None
        while not self._is_abandoned:
            try:
                chore()
                return
            except StoreError as error:
                if self._writer.folder.is_local:
                    raise
                if failing_since is None:
                    failing_since = time.monotonic()
                    self._say(f"{error} Trying again for {OUTAGE_SECONDS:.0f} s.")
                if time.monotonic() - failing_since > OUTAGE_SECONDS:
                    raise
                time.sleep(1)
