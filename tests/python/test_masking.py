import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepscope.masking import mask_arguments, mask_text


@pytest.mark.parametrize(
    ("given_words", "masked"),
    [
        ("--hub_token abc --epochs 3", "--hub_token *** --epochs 3"),
        ("--api-key=abc WANDB_API_KEY=abc logger.password=abc", "--api-key=*** WANDB_API_KEY=*** logger.password=***"),
        ("--use_auth_token --epochs 3", "--use_auth_token --epochs 3"),
        ("--data s3://me:abc@bucket/x https://abc@host/y", "--data s3://me:***@bucket/x https://***@host/y"),
        ("--data https://host/x?token=abc&page=2", "--data https://host/x?token=***&page=2"),
        ("--login hf_" + "a" * 30, "--login ***"),
        ("--max_tokens 512 --tokenizer bert --pad_token x --monkey 1", None),
    ],
)
def test_arguments(given_words, masked):
    assert " ".join(mask_arguments(given_words.split())) == (masked or given_words)


def test_secrets_within_one_argument():
    words = ["python train.py --token 'a b' --lr 1", '{"api_key": "abc", "lr": 1}', "Authorization: Bearer abc"]
    expected = ["python train.py --token *** --lr 1", '{"api_key": ***, "lr": 1}', "Authorization: Bearer ***"]
    assert mask_arguments(words) == expected


def test_the_environments_secrets_are_masked_wherever_they_appear(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "opensesame")
    monkeypatch.setenv("PWD", "/home/project")
    assert mask_text("in /home/project with opensesame") == "in /home/project with ***"


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text(), st.sampled_from(["--token", "--hf-token", "--client_secret", "--db.password"]))
def test_no_value_of_a_secret_flag_survives(value, flag):
    assert mask_arguments([f"{flag}={value}", flag, f"x{value}"]) == [f"{flag}=***", flag, "***"]
