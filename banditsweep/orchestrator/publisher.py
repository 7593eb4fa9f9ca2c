"""Keeping the top of the output folder true to the sweep: `sweep.json`, and what is rebuilt from it."""

import json
import time

from banditsweep.orchestrator.saver import Saver
from banditsweep.results.store import Folder, layout
from banditsweep.sweeps.plan import Plan

JOURNAL = "studies.log"
LEAST_INTERVAL = 2.0  # seconds


class Publisher:
    def __init__(self, plan: Plan, folder: Folder, saver: Saver) -> None:
        self._plan, self._folder, self._saver = plan, folder, saver
        self._written = folder.read(layout.MANIFEST)
        self._due = 0.0
        self._computed = 0
        self._has_studies = False

    def begin(self, will_change: bool) -> None:
        """Whatever happens to the run after this, no file shows the rows of an earlier sweep."""
        manifest = self._manifest()
        if will_change or manifest != self._written:
            for name in set(layout.OWN_NAMES) - {layout.MANIFEST}:
                self._saver.do(self._folder.delete, name)
        self._write(manifest)
        self._due = time.monotonic() + LEAST_INTERVAL

    def refresh(self, computed: int) -> None:
        """Publish the studies' progress, as often as takes a fiftieth of the driver's time."""
        if self._has_studies and computed > self._computed and (start := time.monotonic()) >= self._due:
            self._computed = computed
            self.publish()
            self._due = start + max(LEAST_INTERVAL, 50 * (time.monotonic() - start))

    def publish(self, journal: bool = True) -> None:
        self._write(self._manifest())
        if journal and (log := self._plan.journal()) is not None:
            self._saver.do(self._folder.write, JOURNAL, log)

    def _manifest(self) -> bytes:
        manifest = self._plan.manifest()
        self._has_studies = bool(manifest["studies"])
        return json.dumps(manifest, separators=(",", ":")).encode()

    def _write(self, manifest: bytes) -> None:
        if manifest != self._written:
            self._written = manifest
            self._saver.do(self._folder.write, layout.MANIFEST, manifest)
