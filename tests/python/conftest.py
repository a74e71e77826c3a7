from __future__ import annotations

from collections.abc import Iterator

import pytest
from support.runners import ForkServer


def _serve(factory: pytest.TempPathFactory, recorded: bool) -> Iterator[ForkServer]:
    server = ForkServer(factory.mktemp("scripts"), recorded)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def record(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ForkServer]:
    """Runs a script's source under the recorder."""
    yield from _serve(tmp_path_factory, recorded=True)


@pytest.fixture(scope="session")
def bare(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ForkServer]:
    """Runs a script's source by itself."""
    yield from _serve(tmp_path_factory, recorded=False)
