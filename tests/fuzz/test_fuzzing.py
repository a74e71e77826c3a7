"""Fuzzes each reader under sanitizers. Keep what this finds in corpus/READER/, which every test run replays."""

import os
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parents[1]
SECONDS = os.environ.get("STEPSCOPE_FUZZ_SECONDS", "60")


@pytest.fixture(scope="module")
def fuzzer():
    subprocess.run(["cmake", "--preset", "fuzz"], cwd=ROOT, check=True)
    subprocess.run(["ninja", "-C", "build-fuzz", "fuzz_readers"], cwd=ROOT, check=True)
    return ROOT / "build-fuzz/bin/fuzz_readers"


@pytest.mark.full
@pytest.mark.parametrize("reader", sorted(path.name for path in (FOLDER / "corpus").iterdir()))
def test_no_input_breaks_the_reader(fuzzer, reader, tmp_path):
    limits = [f"-max_total_time={SECONDS}", "-max_len=4096", "-timeout=20", "-rss_limit_mb=2048"]
    # A direct child would inherit pytest's peak memory, which libFuzzer takes for its own.
    command = ["timeout", str(2 * int(SECONDS) + 60), fuzzer]
    done = subprocess.run(
        [*command, *limits, f"-artifact_prefix={tmp_path}/", tmp_path, FOLDER / "corpus" / reader],
        env={**os.environ, "STEPSCOPE_FUZZ_READER": reader},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr[-4000:]
