"""Keeps a run's journals in a folder, then imports or zips them into one file."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from .. import journal
from ..masking import mask_text, mask_trace
from ..program import how_to_get_program, native_program
from .digest import describe_steps

_SAMPLER_TIMEOUT_S = 3
_MAX_FILE_STEM = 60


class Recording:
    def __init__(
        self, name: str, is_named: bool, source: str, output: str | os.PathLike[str] | None, step_limit: int | None
    ) -> None:
        self._name = mask_text(name)
        self._is_named = is_named
        self._stem = re.sub(r"[^\w.-]+", "-", self._name).strip(".-")[:_MAX_FILE_STEM] or "run"
        self._output = Path(output).expanduser().absolute() if output is not None else None
        if self._output is not None and self._output.is_dir():
            raise IsADirectoryError(f"{self._output} is a folder; give the name of a file")
        self._mirror: Path | None = None
        self.folder = self._make_folder()
        self._journal = journal.Journal(str(self.folder), "launcher")
        self._journal.write([{"type": "run", "name": self._name, "kind": "record", "source": source}])
        if step_limit is not None:
            self._journal.write([journal.fact("step_limit", step_limit)])
        self._sampler = self._start_sampler()

    def _make_folder(self) -> Path:
        """The journals lie beside the result, where they can be found and imported if the process is killed.

        Scripts clear their output folders, so anywhere but in the working folder they are only a mirror.
        """
        prefix = f"{self._stem}.journals-"
        if self._output is not None:
            self._output.parent.mkdir(parents=True, exist_ok=True)
            beside = Path(tempfile.mkdtemp(prefix=prefix, dir=self._output.parent))
            if self._output.parent.samefile(os.curdir):
                return beside
            self._mirror = beside
        try:
            return Path(tempfile.mkdtemp(prefix=prefix, dir=Path.cwd()))
        except OSError:
            return Path(tempfile.mkdtemp(prefix=prefix))

    def _start_sampler(self) -> subprocess.Popen[bytes] | None:
        # A process of its own takes no time from the training interpreter, and a hung driver holds up only itself.
        code = "import sys; sys.path.append(sys.argv[1]); from stepscope.standalone.sampler import main; main()"
        arguments = [str(Path(__file__).parents[2]), str(self._mirror or ""), str(self.folder), str(os.getpid())]
        try:
            return subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", code, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            self._journal.write([journal.note("gpu_samples_missing", f"The sampler did not start: {error}")])
            return None

    def _stop(self) -> None:
        if self._sampler is not None:
            self._sampler.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._sampler.wait(_SAMPLER_TIMEOUT_S)
        self._journal.close()

    def add_fact(self, key: str, value: object) -> None:
        self._journal.write([journal.fact(key, value)])

    def discard(self) -> None:
        self._stop()
        self._remove_journals()

    def _remove_journals(self) -> None:
        for folder in filter(None, (self._mirror, self.folder)):
            shutil.rmtree(folder, ignore_errors=True)

    def finish(self, status: str, message: str, reason_for_no_steps: str, announce: bool = True) -> Path:
        """Prints a summary, if it is to announce the run, and returns the file.

        If none can be written, it returns the folder of journals.
        """
        try:
            digest = describe_steps(self.folder, reason_for_no_steps)
            if digest.missing_note:
                self._journal.write([journal.note("no_steps", digest.text)])
            self._journal.write([journal.end(status, message)])
            self._stop()
            path = self._import(announce)
            if path is None:
                path = self._pack()
                if announce:
                    _say(f"stepscope: {digest.text}\nSaved {path}; it opens in Stepscope on any machine.")
                    _say("" if self._wants_zip() or native_program() else how_to_get_program())
            elif not digest.steps:
                _say(f"stepscope: {digest.text}")
        except OSError as error:
            self._stop()
            _say(f"stepscope: the recording could not be saved ({error}). Its journals are in {self.folder}.")
            return self.folder
        self._remove_journals()
        return path

    def _wants_zip(self) -> bool:
        return self._output is not None and self._output.suffix == ".zip"

    def _import(self, announce: bool) -> Path | None:
        program = native_program()
        if program is None or self._wants_zip():
            return None
        command = [program, "import", str(self.folder)]
        command += [f"--name={self._name}"] if self._is_named else []
        command += ["-o", str(self._output)] if self._output is not None else []
        try:
            result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        except OSError as error:
            _say(f"stepscope: {program} did not start: {error}")
            return None
        if announce or result.returncode:
            _say(result.stderr.rstrip())  # Through sys.stderr, which a notebook shows.
        lines = result.stdout.splitlines()
        return Path(lines[-1]) if result.returncode == 0 and lines else None

    def _pack(self) -> Path:
        """The zip is on disk, under a name that no other job has, before the journals go."""
        files = sorted(self.folder.iterdir())
        partial = self.folder / "packed.partial"
        if self._output is not None:
            self._output.parent.mkdir(parents=True, exist_ok=True)
            partial = self._output.with_name(f".{self.folder.name}.partial")
        try:
            with partial.open("wb") as packed:
                with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                    for file in files:
                        _add_to(archive, file)
                packed.flush()
                os.fsync(packed.fileno())
            path = partial.replace(self._output or self._claim_path())
        finally:
            partial.unlink(missing_ok=True)
        _sync_folder(path.parent)
        return path

    def _claim_path(self) -> Path:
        number = 1
        while True:
            path = self.folder.parent / f"{self._stem}{f'-{number}' if number > 1 else ''}.stepscope.zip"
            with contextlib.suppress(FileExistsError):
                path.touch(exist_ok=False)
                return path
            number += 1


def _add_to(archive: zipfile.ZipFile, file: Path) -> None:
    if file.suffix == ".json":  # A trace holds the names that the script gave to `record_function`.
        archive.writestr(file.name, mask_trace(file.read_text("utf-8", "replace")))
    else:
        archive.write(file, file.name)


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Some file systems cannot, and need not.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _say(text: str) -> None:
    if text:
        with contextlib.suppress(OSError, ValueError):
            print(text, file=sys.stderr, flush=True)
