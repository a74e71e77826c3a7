"""Masks tokens, keys and passwords before they are stored."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

MASK = "***"


def _read_patterns() -> dict[str, str]:
    patterns: dict[str, str] = {}
    with open(os.path.join(os.path.dirname(__file__), "secret_patterns.txt"), encoding="utf-8") as file:
        for name, text in re.findall(r"(?m)^(\w+) +(.+)", file.read()):
            pattern = re.sub(r"%(\w+)%", lambda match: f"(?:{patterns[match[1]]})", text)
            patterns[name] = f"{patterns[name]}|{pattern}" if name in patterns else pattern
    return patterns


_PATTERNS = _read_patterns()


def _compiled(name: str) -> re.Pattern[str]:
    # On first use, because every process of a recorded command imports this module. `re` caches the result.
    return re.compile(_PATTERNS[name], re.ASCII | re.DOTALL)


def _without_secret(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


def is_secret_name(name: str) -> bool:
    return bool(_compiled("name").match(name))


def mask_text(text: str) -> str:
    """Masks the environment's secrets, values of secret names, credentials in URLs and well-known token shapes."""
    for name, value in list(os.environ.items()):
        if value in text and _compiled("variable").match(f"{name}={value}"):
            text = text.replace(value, MASK)
    for rule in ("url", "assignment", "flag_value", "token"):
        text = _compiled(rule).sub(_without_secret, text)
    return text


def mask_arguments(arguments: Iterable[str]) -> list[str]:
    """The same for a command's arguments, where a flag's value may be the next argument."""
    masked = []
    previous = ""
    for argument in arguments:
        is_secret = _compiled("flag").match(previous) and not argument.startswith("--")
        masked.append(MASK if is_secret else mask_text(_compiled("argument").sub(_without_secret, argument)))
        previous = argument
    return masked


def describe_exception(error: BaseException) -> str:
    """Its type and first line: later lines often quote data."""
    first_line = mask_text(str(error).strip().partition("\n")[0])[:300]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
