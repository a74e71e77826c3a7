"""`with stepscope.record(...)`."""

from __future__ import annotations

import gc
import os
import sys
from pathlib import Path
from types import TracebackType

from ..recorder.hooks import install_hooks
from ..recorder.out_of_memory import report_if_fatal
from ..recorder.process import SOURCE_VARIABLE, explain_missing_steps, follow_forks, keep_interrupts, outcome_of
from ..recorder.recorder import Recorder, StepLimitReached
from ..recorder.training import Options
from ..results import Run, StepscopeError, shows_html
from .options import KERNEL_MODES
from .recording import Recording


class RecordedBlock(Run):
    def __init__(
        self, name: str | None, steps: int | None, kernels: str, output: str | os.PathLike[str] | None, source: bool
    ) -> None:
        if steps is not None and (not isinstance(steps, int) or steps < 1):
            raise ValueError(f"steps must be a whole number from 1, not {steps!r}")
        if kernels not in KERNEL_MODES:
            raise ValueError(f"kernels must be one of {KERNEL_MODES}, not {kernels!r}")
        super().__init__(None)
        self._name = name
        self._steps = steps
        self._kernels = kernels
        self._output = output
        self._stores_source = source and os.environ.get(SOURCE_VARIABLE) != "off"
        self._running: tuple[Recording, Recorder] | None = None
        self._process = 0
        self.path: Path | None = None

    def __enter__(self) -> RecordedBlock:
        if Recorder.active is not None:
            print("stepscope: this block is part of the recording that is already running.", file=sys.stderr)
            return self
        caller = sys._getframe(1)
        in_notebook = "get_ipython" in caller.f_globals or caller.f_globals.get("__package__") == __package__
        script = Path(caller.f_code.co_filename)
        source = "notebook cell" if in_notebook else f"{script.name}:{caller.f_lineno}"
        name = self._name or ("notebook" if in_notebook else script.stem)
        recording = Recording(name, bool(self._name), source, self._output, self._steps)
        recorder = Recorder(
            Options(str(recording.folder), self._steps, self._kernels != "off", stores_source=self._stores_source)
        )
        self._running, self._process = (recording, recorder), os.getpid()
        recorder.open_journal()
        install_hooks(recorder)
        follow_forks(recorder)
        keep_interrupts(recorder)
        recorder.guard.run(_find_existing_optimizers, recorder)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if self._running is None or self._process != os.getpid():
            return False
        (recording, recorder), self._running = self._running, None
        ended_well = error is None or (isinstance(error, SystemExit) and not error.code)
        status, message = ("complete", "") if error is None or ended_well else outcome_of(error)
        try:
            if ended_well:
                explain_missing_steps(recorder)
            else:
                recorder.guard.run(report_if_fatal, recorder, error)
            recorder.finish(status, message)
        finally:
            recorder.uninstall()
        self.path = recording.finish(status, message, "The block never imported torch.", announce=not shows_html())
        self._reference = Run.last_recorded = self.path
        if shows_html():
            self._display()
        return isinstance(error, StepLimitReached)

    def _display(self) -> None:
        from IPython.display import display

        print(f"Saved {self.path}", file=sys.stderr)
        try:
            display(self._repr_mimebundle_(), raw=True)
        except StepscopeError as problem:  # The cell's own outcome matters more.
            print(f"stepscope: {problem}", file=sys.stderr)


def _find_existing_optimizers(recorder: Recorder) -> None:
    """An earlier cell may have made them."""
    if recorder.training is not None:
        classes = [recorder.training.torch.optim.Optimizer]
        for each in classes:
            classes += type.__subclasses__(each)
        # Freeing a list of all objects would change the C allocator's thresholds, and with them the speed of steps.
        for candidate in gc.get_referrers(*classes):
            if type.__subclasscheck__(classes[0], type(candidate)):
                recorder.tracker.add_optimizer(candidate)
