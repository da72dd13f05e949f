"""The jobs that render chats with a model's own template."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from chat_answers import Rendering
from chat_habits import Habits
from chat_marks import BREAKER, Message, quoted
from jinja_sandbox import limits

CPU_SECONDS = 5  # for a chat, which gets more for each message


@cache
def habits_of(setup: str, has_tools: bool) -> Habits:
    fields = json.loads(setup)
    sources = fields.pop("sources")
    name = "tool_use" if has_tools and "tool_use" in sources else "default"
    if name not in sources:
        raise ValueError("the model has no chat template that is named default")
    return Habits(sources[name], **fields)


def already_rendered(habits: Habits, messages: list[Message], options: dict[str, Any]) -> list[str] | None:
    prompt, answer = (message["content"] for message in messages[-2:])
    if not (habits.added.match(prompt) and habits.added.search(habits.header) and habits.header in prompt):
        return None
    if len(messages) > 2 or options:
        raise ValueError("the prompt is in the template's form already, so no other field can be added to it")
    if answer.rstrip().endswith(habits.end_of_turn):
        answer = answer.rstrip().removesuffix(habits.end_of_turn)
    return [habits.begin + prompt.removeprefix(habits.begin), answer + habits.end_of_turn, ""]


def with_tokens_quoted(habits: Habits, message: Message) -> Message:
    in_content = habits.special_in_answers if message["role"] == "assistant" else habits.special
    return {key: quoted(message[key], in_content if key == "content" else habits.special) for key in message}


def cut(
    setup: str, messages: list[Message], scored: list[int], options: dict[str, Any], is_pair: bool
) -> tuple[list[str], list[str]]:
    """The text, as context and answers by turns, and notes on it. With no answer to score it is a prompt."""
    habits = habits_of(setup, "tools" in options)
    if is_pair and (pieces := already_rendered(habits, messages, options)):
        return pieces, ["prompts that were in the template's form already"]
    options |= {key: quoted(options[key], habits.special) for key in ("tools", "documents") if key in options}
    options["add_generation_prompt"] = not scored
    render = habits.renderer(any("tool_calls" in message for message in messages), options)
    text = Rendering(habits, render, [with_tokens_quoted(habits, message) for message in messages], scored)
    note = "earlier answers whose reasoning the template leaves out"
    return text.pieces(), [note for index, _ in text.lost() if index in scored]


def render_chats(setup: str, chats: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for chat in chats:
        with limits(CPU_SECONDS + len(chat["messages"]) / 10):
            pieces, notes = cut(setup, **chat)
        if quotes := any(BREAKER in piece for piece in pieces):
            notes.append("examples that quote a special token, which stays text")
        yield {"pieces": pieces, "notes": notes, "breaker": BREAKER if quotes else ""}


def end_of_turn(setup: str) -> Iterator[str]:
    with limits(CPU_SECONDS):
        token = habits_of(setup, False).end_of_turn
    yield token
