from __future__ import annotations

from pathlib import Path

import pytest

from ..cli.conftest import build_folder, library, program, stepscope

__all__ = ["build_folder", "library", "program", "stepscope"]


@pytest.fixture(scope="session")
def worker(build_folder: Path) -> Path:
    path = build_folder / "bin" / "stepscope-worker"
    assert path.exists(), f"{path} is not built; run ./check build"
    return path


@pytest.fixture(autouse=True)
def own_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Tokens are cached for this test alone, while downloaded models stay where they are."""
    from huggingface_hub.constants import HF_HOME

    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
