"""Records a whole process, as `stepscope record` asks through the environment."""

from __future__ import annotations

import _thread
import atexit
import functools
import importlib
import os
import signal
import sys
from typing import Any, NoReturn

from ..masking import describe_exception
from .hooks import install_hooks
from .out_of_memory import report_if_fatal
from .recorder import Recorder
from .training import Options

JOURNAL_FOLDER_VARIABLE = "STEPSCOPE_JOURNAL_DIR"
STEP_LIMIT_VARIABLE = "STEPSCOPE_MAX_STEPS"
KERNELS_VARIABLE = "STEPSCOPE_KERNELS"
SOURCE_VARIABLE = "STEPSCOPE_SOURCE"
APPLY_VARIABLE = "STEPSCOPE_APPLY"
TRIAL_VARIABLE = "STEPSCOPE_TRIAL"
# Set by the command's first Python process, for its descendants.
_PARENT_VARIABLE = "STEPSCOPE_PARENT_RECORDS_TO"


def record_this_process() -> None:
    folder = os.path.abspath(os.environ[JOURNAL_FOLDER_VARIABLE])
    limit = os.environ.get(STEP_LIMIT_VARIABLE, "")
    step_limit = int(limit) or None if limit.isdecimal() else None
    kernels, source = (os.environ.get(name) != "off" for name in (KERNELS_VARIABLE, SOURCE_VARIABLE))
    recorder = Recorder(Options(folder, step_limit, kernels, is_whole_process=True, stores_source=source))
    if os.environ.get(_PARENT_VARIABLE) != folder:
        os.environ[_PARENT_VARIABLE] = folder
        recorder.open_journal()
    install_hooks(recorder)
    # By name, so that a plain recording loads neither.
    for variable, package in ((APPLY_VARIABLE, "..changes"), (TRIAL_VARIABLE, "..trial.proof")):
        if os.environ.get(variable):
            importlib.import_module(package, __package__).install(recorder, os.environ[variable])
    atexit.register(finish_process, recorder)
    follow_forks(recorder)
    keep_interrupts(recorder)


def follow_forks(recorder: Recorder) -> None:
    """Forked children, multiprocessing's among them, leave through `os._exit` and skip `atexit`."""
    exit_now = os._exit

    @functools.wraps(exit_now)
    def finish_and_exit(status: int) -> NoReturn:
        try:
            recorder.finish("failed" if status else "complete")
        finally:
            exit_now(status)

    recorder.patches.replace(os, "_exit", finish_and_exit)
    _register_fork_handler()


def keep_interrupts(recorder: Recorder) -> None:
    """A Ctrl-C during a garbage collection is raised in our callback, where the interpreter would discard it."""
    report = sys.unraisablehook

    def send_again_or_report(unraisable: Any) -> None:
        trace = unraisable.exc_traceback
        if unraisable.exc_type is KeyboardInterrupt and trace and recorder.guard.is_entry_point(trace.tb_frame.f_code):
            # From another thread, which gets its turn once the collection is over.
            _thread.start_new_thread(signal.pthread_kill, (_thread.get_ident(), signal.SIGINT))
        else:
            report(unraisable)

    recorder.patches.replace(sys, "unraisablehook", send_again_or_report)


@functools.cache
def _register_fork_handler() -> None:
    # A fork handler cannot be removed, so one serves all of a notebook's recordings.
    def restart() -> None:
        if Recorder.active is not None:
            Recorder.active.guard.run(Recorder.active.restart_in_forked_child)

    os.register_at_fork(after_in_child=restart)


def finish_process(recorder: Recorder) -> None:
    error: BaseException | None = getattr(sys, "last_value", None)  # The interpreter sets it as it prints a traceback.
    if error is None or hasattr(sys, "ps1"):
        explain_missing_steps(recorder)
        recorder.finish()
        return
    if "RANK" in os.environ:
        recorder.guard.run(recorder.open_journal)
    recorder.guard.run(report_if_fatal, recorder, error)
    recorder.finish(*outcome_of(error))


def outcome_of(error: BaseException) -> tuple[str, str]:
    """The status and message of an `end` record."""
    return ("cancelled", "") if isinstance(error, KeyboardInterrupt) else ("failed", describe_exception(error))


def explain_missing_steps(recorder: Recorder) -> None:
    """Notes why no step was seen, but only in a single-process run: torchrun itself takes no steps either."""
    training = recorder.training
    if training is None or training.steps or training.updates.is_pending() or recorder.guard.closed:
        return
    try:
        journals = [name for name in os.listdir(recorder.options.folder) if name.startswith("recorder-")]
    except OSError:
        return
    if len(journals) == 1 and (training.module_calls or recorder.tracker.optimizers):
        recorder.observations.note("no_steps", f"No training step was seen. {training.why_no_steps()}")
