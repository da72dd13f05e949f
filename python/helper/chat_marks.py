"""What goes into a chat's texts before a template sees them: marks to find them by, and breaks in tokens."""

import random
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

Message = dict[str, Any]

# Digits pass through every filter. These are random, so no text holds them, and neither overlaps itself.
BREAKER, MARK_LEAD = (first + "".join(random.choices("0123456", k=20)) for first in "89")
MARKS = re.compile(MARK_LEAD + r"\d{6}")


def any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def quoted(value: Any, tokens: re.Pattern[str]) -> Any:
    """With BREAKER inside each of the tokens, so that neither the template nor the tokenizer finds it."""
    if isinstance(value, str):
        return tokens.sub(lambda token: token[0][0] + BREAKER + token[0][1:], value)
    if isinstance(value, dict):
        return {quoted(key, tokens): quoted(inner, tokens) for key, inner in value.items()}
    return [quoted(inner, tokens) for inner in value] if isinstance(value, list) else value


class MarkedChat:
    def __init__(self, messages: list[Message], place: float) -> None:
        """`place` is how far along each text its mark goes."""
        self._place = place
        self.parts: dict[str, tuple[int, str]] = {}  # for each mark, its message and which part of that
        self.messages = [self._marked(index, dict(message)) for index, message in enumerate(messages)]

    def _mark(self, text: str, index: int, part: str) -> str:
        if not text.strip():
            return text
        mark = f"{MARK_LEAD}{len(self.parts):06}"
        self.parts[mark] = index, part
        at = len(text[: int(len(text) * self._place)].rstrip())
        return text[:at] + mark + text[at:]

    def _marked(self, index: int, message: Message) -> Message:
        mark = partial(self._mark, index=index)
        before, closing, text = "", "", message["content"]
        if message["role"] == "assistant":
            before, closing, text = text.rpartition("</think>")
        if before.replace("<think>", "").strip():
            before = mark(before, part="reasoning")
        message["content"] = before + closing + mark(text, part="text")
        if "reasoning_content" in message:
            message["reasoning_content"] = mark(message["reasoning_content"], part="reasoning")
        if "tool_calls" in message:
            message["tool_calls"] = [
                call
                | {"function": call["function"] | {"name": mark(call["function"]["name"], part="tool call")}}
                for call in message["tool_calls"]
            ]
        return message
