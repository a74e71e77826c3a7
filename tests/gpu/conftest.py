from __future__ import annotations

import pytest
from gpu_support import SimulatedGpu

from ..cli.conftest import build_folder, library, program, stepscope

pytest.register_assert_rewrite("true_steps")

__all__ = ["build_folder", "library", "program", "stepscope"]


@pytest.fixture(scope="session")
def gpu(build_folder, tmp_path_factory):
    """It lasts for the session, so that a module's tests can share one recording: importing torch takes seconds."""
    return SimulatedGpu(build_folder, tmp_path_factory.mktemp("gpu"))
