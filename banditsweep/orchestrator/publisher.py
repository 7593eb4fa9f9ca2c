"""Keeping the top of the output folder true to the sweep: `sweep.json`, and what is rebuilt from it."""

import json
import secrets
import time
from collections.abc import Callable

from banditsweep.manifest import Manifest
from banditsweep.orchestrator.reuse import Reuse
from banditsweep.orchestrator.saver import Saver
from banditsweep.results.store import Folder, layout
from banditsweep.results.store.folder import as_manifest
from banditsweep.results.tables.trials import write_tables
from banditsweep.sweeps.plan.plan import Plan

# During a run each is rewritten after so many seconds, or more if it would take over 0.5% of the time.
MANIFEST_EVERY, JOURNAL_EVERY, REST = 2.0, 60.0, 200


class Publisher:
    def __init__(
        self,
        plan: Plan,
        folder: Folder,
        saver: Saver,
        reuse: Reuse,
        known: int,
        say: Callable[[str], None],
    ) -> None:
        self._plan, self._folder, self._saver, self._say = plan, folder, saver, say
        self._written = folder.read(layout.MANIFEST)
        self._earlier = earlier = as_manifest(self._written)
        self._outdated = reuse.own.outdated
        goes_on = earlier and (earlier["content"], earlier["outdated"]) == (plan.content, self._outdated)
        self.sweep_id = (
            earlier["id"] if earlier and goes_on and not reuse.withdrawing else secrets.token_hex(8)
        )
        self._published: dict[Callable[[], None], int] = {}
        self._known_at_first = known
        self._has_studies = False
        self._due: dict[Callable[[], None], float] = {}
        self.has_begun = False

    @property
    def is_first(self) -> bool:
        """Whether the folder shows no earlier sweep."""
        return self._written is None

    def begin(self, will_change: bool) -> None:
        """Whatever happens to the run after this, no file shows the rows of an earlier sweep."""
        self.has_begun = True
        if self._earlier and self._earlier["id"] != self.sweep_id:
            self._saver.do(self._set_aside, self._earlier)
        manifest = self._manifest()
        if will_change or manifest != self._written:
            for name in set(layout.OWN_NAMES) - {layout.MANIFEST}:
                self._saver.do(self._folder.delete, name)
            if not self.is_first:
                self._saver.do(self._warn_of_images)
        self._write(manifest)

    def refresh(self, known: int) -> None:
        """Publish the studies' progress if it is time, and the number of `known` trials has grown."""
        if not self._has_studies:
            return
        for publish, every in (
            (self._publish_manifest, MANIFEST_EVERY),
            (self._publish_journal, JOURNAL_EVERY),
        ):
            start = time.monotonic()
            is_due = start >= self._due.setdefault(publish, start + every)
            if known > self._published.get(publish, self._known_at_first) and is_due:
                self._published[publish] = known
                publish()
                self._due[publish] = start + max(every, REST * (time.monotonic() - start))

    def end(self, has_computed: bool, journal: bool) -> None:
        if has_computed:  # somebody may have asked for a report in mid-run
            self._saver.do(self._folder.delete, layout.REPORT)
        self._publish_manifest()
        self._saver.do(write_tables, self._folder)
        if journal:
            self._publish_journal()

    def _set_aside(self, earlier: Manifest) -> None:
        """Keep the sweep that this one replaces, for a `Results` that was opened on it."""
        folder, name = self._folder, f"{layout.EARLIER}/{earlier['id']}"
        if journal := folder.read(layout.JOURNAL):
            folder.write(f"{name}.log", journal)
        folder.write(f"{name}.json", json.dumps({**earlier, "last_file": folder.last_file()}).encode())

    def _warn_of_images(self) -> None:
        """They are not deleted, since a paper may include them from here."""
        if layout.IMAGES in self._folder.names():
            self._say(
                f"The images in {self._folder.url}/{layout.IMAGES} show the results before this run. "
                "`banditsweep report --images` draws them again."
            )

    def _publish_manifest(self) -> None:
        self._write(self._manifest())

    def _publish_journal(self) -> None:
        if (log := self._plan.journal()) is not None:
            self._saver.do(self._folder.write, layout.JOURNAL, log)

    def _manifest(self) -> bytes:
        manifest = self._plan.manifest(self.sweep_id, self._outdated)
        self._has_studies = bool(manifest["studies"])
        return json.dumps(manifest, separators=(",", ":")).encode()

    def _write(self, manifest: bytes) -> None:
        if manifest != self._written:
            self._written = manifest
            self._saver.do(self._folder.write, layout.MANIFEST, manifest)
