"""Starts the recorder in every Python process of a recorded command, then runs the sitecustomize that it hides.

Any interpreter that the command starts reads this file, so it uses no recent syntax.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _start_recorder():
    # type: () -> None
    import importlib.util

    # Loaded by its path: putting the package's parent on sys.path could shadow the user's libraries.
    specification = importlib.util.spec_from_file_location(
        "stepscope", os.path.join(os.path.dirname(_FOLDER), "__init__.py")
    )
    if specification is None or specification.loader is None:
        return
    package = sys.modules["stepscope"] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(package)
    importlib.import_module("stepscope.recorder.process").record_this_process()


def _run_hidden_sitecustomize():
    # type: () -> None
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(_FOLDER)]
    if os.environ.get("STEPSCOPE_JOURNAL_DIR") and sys.version_info >= (3, 9) and "stepscope" not in sys.modules:
        try:
            _start_recorder()
        except Exception as error:
            sys.stderr.write("stepscope: this process is not recorded: " + repr(error) + "\n")
    _run_hidden_sitecustomize()
