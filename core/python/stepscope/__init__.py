"""Record where a PyTorch training script spends its time.

`with stepscope.record("name"):` records a block, and in IPython `%%stepscope name` records a cell.
"""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .results import Comparison, Run, RunLike
    from .standalone.block import RecordedBlock

__version__ = "0.1.0"
__all__ = ["compare", "load", "load_ipython_extension", "record"]


def record(
    name: str | None = None,
    *,
    steps: int | None = None,
    kernels: str = "window",
    output: str | os.PathLike[str] | None = None,
    source: bool = True,
) -> RecordedBlock:
    """Records the training within a `with` block. Afterwards it is a run, as from `load`, with a `path`.

    `steps` leaves the block after that many steps. `kernels` is "window" or "off". With `source` false, no
    lines of the script are stored.
    """
    from .standalone.block import RecordedBlock

    return RecordedBlock(name, steps, kernels, output, source)


def load(run: str | os.PathLike[str] | None = None) -> Run:
    """A run by its name or file, or else the one that this process recorded last.

    It has `steps`, `findings` and `kernels` for pandas, and shows as a report in a notebook.
    """
    from .results import Run

    return Run(Run.last_recorded if run is None else run)


def compare(baseline: RunLike, run: RunLike, *others: RunLike) -> Comparison:
    """Takes runs, their names or their files. In a notebook the result shows as a report."""
    from .results import Comparison

    return Comparison([baseline, run, *others])


def load_ipython_extension(shell: Any) -> None:
    """Adds the `%%stepscope` cell magic. Importing the package in IPython does so too."""
    from .standalone.magic import register_magic

    register_magic(shell)


if _shell := getattr(sys.modules.get("IPython"), "get_ipython", bool)():
    load_ipython_extension(_shell)
