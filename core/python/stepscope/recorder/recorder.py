"""One recording of one process, from installing the hooks to closing the journal."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, ClassVar

from .. import journal
from ..masking import describe_exception
from .guard import Guard
from .marks import DATA, Chunk
from .observations import Observations
from .patching import Patches
from .process_report import report_versions
from .requests import Requests
from .source_text import SourceText
from .tracker import Tracker
from .training import Options, Training
from .writer import Writer


class StepLimitReached(SystemExit):
    """Ends the script with status 0. Its `finally` blocks run, and `except Exception` does not catch it."""

    def __init__(self) -> None:
        super().__init__(0)


class Recorder:
    active: ClassVar[Recorder | None] = None

    def __init__(self, options: Options) -> None:
        self.options = options
        self.guard = Guard(self._fail)
        self.patches = Patches()
        self.requests = Requests(options.is_whole_process)
        self.source = SourceText(options.stores_source)
        self.tracker = Tracker(self._chunk_ended)
        self.training: Training | None = None
        self._inherited: list[object] = []
        self._begin()

    def _begin(self) -> None:
        self.observations = Observations()
        self.writer = Writer(self.tracker, self.observations, self.source, self._fail)
        self._process = os.getpid()
        self._is_finished = self._has_failed = self._is_at_limit = False

    def open_journal(self) -> None:
        """Deferred in child processes, so that those that never train, such as loader workers, leave no journal."""
        self.writer.journal = self.writer.journal or journal.Journal(self.options.folder, "recorder")
        report_versions(self.observations)
        self.writer.flush()

    def torch_imported(self, torch: Any) -> Training:
        self.guard.attach_torch(torch)
        self.training = Training(
            torch, self.options, self.tracker, self.requests, self.writer, self._training_began, self._reach_step_limit
        )
        if self.writer.journal is not None:
            self.observations.add(journal.stage("Waiting for the first step"))
            self.open_journal()
        return self.training

    def _training_began(self) -> None:
        self.open_journal()
        self.writer.start_thread()

    def _reach_step_limit(self) -> None:
        self._is_at_limit = True
        raise StepLimitReached

    def _chunk_ended(self, chunk: Chunk, just_now: bool) -> None:
        if self._is_at_limit and chunk.ends_step:
            raise StepLimitReached  # The script caught the first one.
        if self.training is not None:
            self.training.chunk_ended(chunk, just_now)

    def restart_in_forked_child(self) -> None:
        """The child has the hooks but no writer thread. It may be a rank, and then records by itself."""
        if self.writer.journal is not None:
            self.writer.journal.close()
        self.writer.switching.restore()
        self.writer.layout.stop_watching()
        if self.training is not None:
            self.training.window.leave_in_forked_child()
            # Freeing the parent's CUDA events or pinned tensors calls CUDA, which aborts a forked child.
            self._inherited += [self.tracker.marks, vars(self.training).copy()]
        is_loader_worker = self.tracker.phase is DATA
        self.tracker.restart()
        self._begin()
        if self.training is not None:
            self.training.restart(self.options, self.writer)
        if is_loader_worker:
            self._close_hooks()

    def finish(self, status: str = "complete", message: str = "") -> None:
        if self._is_finished or self._process != os.getpid():
            return
        self._is_finished = True
        if self.training is not None:
            if self._is_at_limit:
                self.tracker.restart()  # What follows the limit is only the script unwinding.
            self.guard.run(self._finish_training, self.training, status == "complete")
        self._close_hooks()
        try:
            self._write_last_records(status, message)
        except Exception as error:
            self._fail(error)

    def _finish_training(self, training: Training, succeeded: bool) -> None:
        with contextlib.suppress(StepLimitReached):
            training.updates.finish()
        training.finish(succeeded)

    def uninstall(self) -> None:
        self.patches.undo()
        Recorder.active = None

    def _write_last_records(self, status: str, message: str) -> None:
        written = self.writer.journal
        if not self.writer.stop_thread() or written is None:
            return
        try:
            self.writer.flush(is_last=True)
        finally:
            written.write([*self.observations.take(), journal.end(status, message)])
            written.close()
        if written.error:
            raise written.error

    def _close_hooks(self) -> None:
        self.guard.closed = True
        self.tracker.skips_modules = True

    def _fail(self, error: Exception) -> None:
        """Recording stops and training goes on."""
        self._close_hooks()
        if self._has_failed:
            return
        self._has_failed = True
        with contextlib.suppress(Exception):
            text = f"Recording stopped early, and training went on: {describe_exception(error)}"
            self.observations.note("recorder_stopped", text)
            print(f"stepscope: {text}", file=sys.stderr)
