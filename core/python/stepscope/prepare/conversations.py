"""Reads chat messages, in OpenAI's layout or ShareGPT's, as the messages that chat templates take."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress
from typing import Any

Conversation = list[dict[str, Any]]

ROLE_KEYS = ("role", "from", "speaker")
CONTENT_KEYS = ("content", "value", "text", "parts", "tool_calls")
ROLES = {"human": "user", "observation": "tool", **dict.fromkeys(("gpt", "bot", "model", "function_call"), "assistant")}


def valid_text(value: object) -> str:
    """JSON may spell half a surrogate pair, which no tokenizer takes."""
    return str(value).replace("\r\n", "\n").encode("utf-8", "replace").decode()


def content_text(content: Any) -> str:
    """Content may be a list of parts, of which only some are text."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(content_text, content)))
    content = content.get("text") if isinstance(content, dict) else content
    return "" if content is None else valid_text(content)


def message_of(turn: Any) -> dict[str, Any] | None:
    if not isinstance(turn, dict) or not any(key in turn for key in CONTENT_KEYS):
        return None
    given = {key: value for key, value in turn.items() if value is not None}
    role = next((str(given.pop(key)).lower() for key in ROLE_KEYS if key in given), None)
    content = next((given.pop(key) for key in CONTENT_KEYS[:-1] if key in given), None)
    return {**given, "role": ROLES.get(role, role), "content": content_text(content)} if role else None


def conversation_of(value: Any) -> Conversation | None:
    """None for anything else. A table's cell holds one as JSON, or as pandas prints a list."""
    if isinstance(value, str) and re.match(r"""\s*\[\s*\{\s*["']""", value):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            value = json.loads(value) if value.lstrip("[{ \t\r\n")[0] == '"' else ast.literal_eval(value.strip())
    if not isinstance(value, list) or not value or message_of(value[0]) is None:
        return None
    return [message for message in map(message_of, value) if message]


def is_chat(value: Any) -> bool:
    """Whether a list is one conversation, and not records that happen to have a `from` or a `speaker`."""
    return any(message["role"] in ("user", "assistant") for message in conversation_of(value) or [])


def transcript(conversation: Conversation) -> str:
    """For a tokenizer without a chat template."""
    return "\n".join(
        f"{message['role']}: {message['content']}{json.dumps(message['tool_calls']) if 'tool_calls' in message else ''}"
        for message in conversation
    )
