import json
import shlex
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepscope.masking import mask_arguments, mask_json, mask_text, mask_trace

SECRET = "madeUp_word"
CASES_FILE = Path(__file__).parents[1] / "support" / "secret_cases.json"
CASES = json.loads(CASES_FILE.read_text(encoding="utf-8").replace("@S@", SECRET).replace("@@", ""))


@pytest.mark.parametrize(("text", "masked"), CASES["texts"])
def test_texts(monkeypatch, text, masked):
    for name, value in CASES["environment"].items():
        monkeypatch.setenv(name, value)
    assert mask_text(text) == masked


@pytest.mark.parametrize(("arguments", "masked"), CASES["arguments"])
def test_arguments(arguments, masked):
    assert mask_arguments(arguments) == masked


@pytest.mark.parametrize("arguments", CASES["secret_arguments"], ids=" ".join)
def test_no_secret_survives_in_arguments(arguments):
    masked = mask_arguments(["run", *arguments, "--last"])
    assert "madeUp" not in " ".join(masked)
    assert (masked[0], len(masked), masked[-1]) == ("run", len(arguments) + 2, "--last")
    # The run file masks the stored command once more.
    assert shlex.split(mask_text(shlex.join(masked)))[-1] == "--last"


@pytest.mark.parametrize("text", CASES["secret_texts"])
def test_no_secret_survives_in_text(text):
    masked = mask_text(text)
    assert "madeUp" not in masked
    assert mask_text(masked) == masked


@pytest.mark.parametrize("prefix", CASES["token_prefixes"])
def test_tokens_are_known_by_their_shape(prefix):
    assert mask_text(f"got {prefix}{'aB3x' * 9} back") == "got *** back"


@pytest.mark.parametrize("text", CASES["ordinary_commands"] + CASES["ordinary_texts"])
def test_ordinary_values_stay_readable(text):
    assert mask_text(text) == text
    arguments = text.split() if text in CASES["ordinary_commands"] else [text]
    assert mask_arguments(arguments) == arguments


def test_a_config_is_masked_at_any_depth():
    config = {"n_head": 2, "credentials": {"value": SECRET, "on": True}, "api_keys": [SECRET, 7], "password": 1234}
    masked = {"n_head": 2, "credentials": {"value": "***", "on": True}, "api_keys": ["***", "***"], "password": "***"}
    assert json.loads(mask_json(json.dumps(config))) == masked
    job = {"args": ["--hub_token", SECRET], "env": [{"name": "HF_TOKEN", "value": SECRET}], "on": ["key", "value"]}
    assert mask_json(json.dumps(job)) == json.dumps(job).replace(SECRET, "***")


def test_a_trace_keeps_all_but_its_secrets():
    events = [{"name": f'get "https://host.example/d?sig={SECRET}"', "ts": 1}, {"name": "aten::mm", "ts": 2}]
    masked = [{"name": "get 'https://host.example/d?sig=***'", "ts": 1}, events[1]]
    assert json.loads(mask_trace(json.dumps(events))) == masked


@pytest.mark.parametrize("piece", CASES["harmless_when_repeated"] + CASES["secret_when_repeated"])
def test_long_text_takes_no_quadratic_time(piece):
    arguments = [piece * (60_000 // len(piece)), "x"]
    start = time.process_time()
    assert (mask_arguments(arguments)[0] == arguments[0]) == (piece in CASES["harmless_when_repeated"])
    assert time.process_time() - start < 5


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text(), st.sampled_from(["--token", "--hf-token", "--client_secret", "--db.password"]))
def test_no_value_of_a_secret_flag_survives(value, flag):
    assert mask_arguments([f"{flag}=x{value}", flag, f"x{value}"]) == [f"{flag}=***", flag, "***"]
