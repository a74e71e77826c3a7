import json
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepscope.masking import mask_arguments, mask_text

CASES = json.loads((Path(__file__).parents[1] / "support" / "secret_cases.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("text", "masked"), CASES["texts"])
def test_texts(monkeypatch, text, masked):
    for name, value in CASES["environment"].items():
        monkeypatch.setenv(name, value)
    assert mask_text(text) == masked


@pytest.mark.parametrize(("arguments", "masked"), CASES["arguments"])
def test_arguments(arguments, masked):
    assert mask_arguments(arguments) == masked


@pytest.mark.parametrize("piece", CASES["harmless_when_repeated"])
def test_long_text_takes_no_quadratic_time(piece):
    arguments = [piece * 50_000, "x"]
    start = time.process_time()
    assert mask_arguments(arguments)[0] == arguments[0]
    assert time.process_time() - start < 5


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text(), st.sampled_from(["--token", "--hf-token", "--client_secret", "--db.password"]))
def test_no_value_of_a_secret_flag_survives(value, flag):
    assert mask_arguments([f"{flag}={value}", flag, f"x{value}"]) == [f"{flag}=***", flag, "***"]
