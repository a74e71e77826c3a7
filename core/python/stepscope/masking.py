"""Masks tokens, keys and passwords before they are stored."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

MASK = "***"

# A secret's name ends in one of these words, so `--max_tokens` and `--tokenizer` stay readable.
_SECRET_NAME = (
    r"(?i:(?<![a-z0-9])(?:[a-z]*(?:token|secret|password|passwd|passphrase|apikey)|key|pass|pwd|auth|authorization"
    r"|credentials?))"
)
_TOKENIZER_SYMBOL = r"(?i:(?:^|[^a-z])(?:pad|eos|bos|unk|sep|cls|mask)[-_]token$)"
_ASSIGNMENT = rf"""({_SECRET_NAME}["']?\s*[=:]\s*(?:(?:Bearer|Basic)\s+)?)("[^"]*"|'[^']*'|[^\s,;&"'}}]+)"""
_URL_USER = r"(?<=://)([^/\s:@]*:)?[^/\s]+(?=@)"
_TOKEN_SHAPES = (
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}"
    r"|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
# Shorter values, such as "1" or "true", would mask ordinary text.
_MIN_ENVIRONMENT_SECRET = 8


def is_secret_name(name: str) -> bool:
    return bool(re.search(f"{_SECRET_NAME}$", name)) and not re.search(_TOKENIZER_SYMBOL, name)


def mask_text(text: str) -> str:
    """Masks the environment's secrets, values of secret names, credentials in URLs and well-known token shapes."""
    for name, value in list(os.environ.items()):
        if len(value) >= _MIN_ENVIRONMENT_SECRET and value in text and "PWD" not in name and is_secret_name(name):
            text = text.replace(value, MASK)
    text = re.sub(_URL_USER, lambda match: (match[1] or "") + MASK, text)
    text = re.sub(_ASSIGNMENT, lambda match: match[1] + MASK, text)
    return re.sub(_TOKEN_SHAPES, MASK, text)


def mask_arguments(arguments: Iterable[str]) -> list[str]:
    """The same for a command's arguments, where a flag's value may be the next argument."""
    masked = []
    value_is_secret = False
    for argument in arguments:
        name, equals, _ = argument.partition("=")
        names_secret = bool(re.fullmatch(r"[\w.+-]+", name)) and is_secret_name(name)
        if value_is_secret and not argument.startswith("--"):
            masked.append(MASK)
        elif equals and names_secret:
            masked.append(f"{name}={MASK}")
        else:
            # One argument may hold a whole command, as after `sh -c`.
            inline_flag = rf"""((?:^|\s)--?[\w.-]*{_SECRET_NAME}\s+)("[^"]*"|'[^']*'|(?!--)\S+)"""
            masked.append(mask_text(re.sub(inline_flag, lambda match: match[1] + MASK, argument)))
        value_is_secret = argument.startswith("-") and not equals and names_secret
    return masked


def describe_exception(error: BaseException) -> str:
    """Its type and first line: later lines often quote data."""
    first_line = mask_text(str(error).strip().partition("\n")[0])[:300]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
