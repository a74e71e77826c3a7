"""Masks tokens, keys and passwords before they are stored. secret_patterns.txt says what they look like."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator

MASK = "***"

_PAIRS = ("line", "assignment", "word")
_NAME_END, _VALUE_START = 100, 200
# A shorter value in the environment, such as "true", would mask ordinary text.
_MIN_VARIABLE_LENGTH = 8

_Span = tuple[int, int]


@functools.cache
def _patterns() -> dict[str, str]:
    patterns: dict[str, str] = {}
    with open(os.path.join(os.path.dirname(__file__), "secret_patterns.txt"), encoding="utf-8") as file:
        for name, text in re.findall(r"(?m)^(\w+) +(.+)", file.read()):
            pattern = re.sub(r"%(\w+)%", lambda match: f"(?:{patterns[match[1]]})", text)
            patterns[name] = f"{patterns[name]}|{pattern}" if name in patterns else pattern
    return patterns


@functools.cache
def _compiled(name: str) -> re.Pattern[str]:
    # On first use, because every process of a recorded command imports this module.
    return re.compile(_patterns()[name], re.ASCII | re.DOTALL)


def _is_secret(name: str, value: str) -> bool:
    return bool(_compiled("secret").match(f"{name[-_NAME_END:]}={value[:_VALUE_START]}"))


def _without(text: str, secrets: Iterable[_Span]) -> str:
    parts, copied = [], 0
    for start, end in secrets:
        # What is masked already stays as it is, with the quotes that a shell needs around it.
        if text[start:end].strip("*\"'\\"):
            parts += [text[copied:start], "\0".join([MASK] * (text.count("\0", start, end) + 1))]
            copied = end
    return "".join(parts) + text[copied:]


def _matches(rule: str, text: str) -> Iterator[_Span]:
    return (match.span(match.lastindex or 0) for match in _compiled(rule).finditer(text))


def _values(rule: str, text: str) -> Iterator[_Span]:
    """The values of secret names."""
    position = 0
    while pair := _compiled(rule).search(text, position):
        position = pair.end()
        is_secret = _is_secret(pair[pair.lastindex or 0], text[position : position + _VALUE_START])
        value = _compiled(f"{rule}_value").match(text, position) if is_secret else None
        if value and value.lastindex:
            position = value.end()
            yield value.span(value.lastindex)
        elif value:
            depth = 0
            for item in _compiled("item").finditer(text, position):
                position = item.end()
                if item.lastindex:
                    yield item.span(item.lastindex)
                else:
                    depth += (item[0] in "[{(") - (item[0] in "]})")
                if depth == 0 or item[0] == "\0":
                    break


def _masked(text: str, pairs: Iterable[str]) -> str:
    # The shell has put `$WANDB_API_KEY` in place by the time that we see it, under whatever flag.
    for name, value in list(os.environ.items()):
        if len(value) >= _MIN_VARIABLE_LENGTH and value in text and _is_secret(name, value):
            text = text.replace(value, MASK)
    text = _without(text, _matches("context", text))
    for rule in pairs:
        text = _without(text, _values(rule, text))
    return _without(text, _matches("shape", text))


def mask_text(text: str) -> str:
    """Masks the environment's secrets, values of secret names, credentials in URLs and well-known token shapes."""
    return _masked(text, _PAIRS)


def mask_arguments(arguments: Iterable[str]) -> list[str]:
    """The same for a command's arguments, where a name's value may be the next argument."""
    text = "\0".join(["", *(argument.replace("\0", " ") for argument in arguments), ""])
    return _masked(text, ("argument", *_PAIRS)).split("\0")[1:-1]


def mask_json(text: str) -> str:
    """The same for a JSON document, which stays one. All that lies under a secret name is masked."""
    return json.dumps(_masked_data(json.loads(text), False))


def _masked_data(data: object, is_secret: bool) -> object:
    if isinstance(data, dict):
        # As in {"name": "HF_TOKEN", "value": "..."}.
        names = {"value": str(data.get("name", data.get("key", "value")))}
        return {
            mask_text(key): _masked_data(item, is_secret or _is_secret(names.get(key, str(key)), json.dumps(item)))
            for key, item in data.items()
        }
    if isinstance(data, list):
        is_command = all(isinstance(item, str) for item in data) and any(item.startswith("-") for item in data)
        return [_masked_data(item, is_secret) for item in (mask_arguments(data) if is_command else data)]
    if is_secret and data not in (None, "") and not isinstance(data, bool):
        return MASK
    return mask_text(data) if isinstance(data, str) else data


def mask_trace(text: str) -> str:
    """The same for a Chrome trace, in which only the events' names are the user's. It need not be valid JSON."""
    mask = functools.cache(lambda name: mask_text(name.replace('\\"', "'")) if mask_text(name) != name else name)
    return re.sub(r'("name": ?")([^"\\]*(?:\\.[^"\\]*)*)', lambda match: match[1] + mask(match[2]), text)


def describe_exception(error: BaseException) -> str:
    """Its type and first line: later lines often quote data."""
    first_line = mask_text(str(error).strip().partition("\n")[0])[:300]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
