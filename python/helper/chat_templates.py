"""Renders chats with a model's own template, and finds the answers in the text.

A chat is rendered twice: as it is, and with a mark in every message. The marks show where each message went,
and whether the template dropped it. An answer runs from its generation prompt through its end token.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import pairwise, product
from os.path import commonprefix
from typing import Any

from chat_marks import BREAKER, MARK_LEAD, MARKS, MarkedChat, Message, any_of, quoted
from jinja_sandbox import compile_template, limits

Render = Callable[..., str]

CPU_SECONDS = 5  # for a chat, which gets more for each message
MAX_ADDED_CHARACTERS = 1 << 20
QUESTION, ANSWER = {"role": "user", "content": "Quoth?"}, {"role": "assistant", "content": "Anon."}
CALL = {"type": "function", "function": {"name": "probe_it", "arguments": {"key": "value"}}}
PARAMETERS = {
    "type": "object",
    "properties": {"key": {"type": "string", "description": "K"}},
    "required": ["key"],
}
TOOLS = [
    {"type": "function", "function": {"name": "probe_it", "description": "Probes.", "parameters": PARAMETERS}}
]


def in_dialect(messages: list[Message], parts: bool, ids: bool, null: bool, strings: bool) -> list[Message]:
    """Some templates need content in parts, ids on calls, null content beside them, or arguments as text."""
    result = []
    unanswered: list[str] = []
    for index, original in enumerate(messages):
        result.append(message := dict(original))
        if "reasoning_content" in message:
            message["thinking"] = message["reasoning"] = message["reasoning_content"]
        if parts:
            message["content"] = [{"type": "text", "text": message["content"]}]
        if "tool_calls" in message:
            calls = message["tool_calls"] = [dict(call) for call in message["tool_calls"]]
            for number, call in enumerate(calls):
                if strings:
                    arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
                    call["function"] = call["function"] | {"arguments": arguments}
                if ids:
                    call.setdefault("id", f"c{index:04}{number:04}")
            unanswered = [call["id"] for call in calls] if ids else []
            if null and not original["content"]:
                message["content"] = None
        elif message["role"] == "tool" and unanswered:
            message.setdefault("tool_call_id", unanswered.pop(0))
    return result


class Template:
    """What a template does is learned from how it renders small chats."""

    def __init__(
        self, source: str, variables: dict[str, str], added: dict[str, bool], end_of_text: str
    ) -> None:
        self._source, self._begin = source, variables.get("bos_token", "")
        self._render = compile_template(source, variables)
        self._added = any_of(token for token in added if token.strip())
        self._in_parts, probe = self._find_probe()
        whole, prompt = probe([QUESTION, ANSWER]), probe([QUESTION], add_generation_prompt=True)
        longer = probe([QUESTION, ANSWER, QUESTION])
        self._has_prompt = prompt != probe([QUESTION])
        self._opening, _, rest = whole.partition(QUESTION["content"])
        between, _, last = rest.partition(ANSWER["content"])
        self._header = commonprefix([between, prompt.partition(QUESTION["content"])[2]]).strip()
        self._gap = "" if self._has_prompt else between[len(between.rstrip()) :]

        # The model's own end token, if every answer has it; or else the first special one.
        earlier = longer.partition(ANSWER["content"])[2].partition(QUESTION["content"])[0]
        shared = [
            token for token in self._added.findall(commonprefix([last, earlier])) if token == end_of_text
        ]
        enders = [
            (shared or sorted(self._added.findall(text), key=lambda token: not added[token]))[:1]
            for text in (last, earlier)
        ]
        if not enders[0]:
            raise ValueError(
                "the chat template has no end token after the last answer, so no model could learn to stop"
            )
        self.end_of_turn: str = enders[0][0]
        self._enders = any_of(enders[0] + enders[1])

        # Not every token that frames a turn is called special. An answer may use those that frame none.
        framing = self._added.findall(self._opening)[-1:] + self._added.findall(between)[:1] + enders[0]
        special = {token for token in added if added[token]}.union(framing)
        usable = {token for token in special if token in source and token not in whole + longer + end_of_text}
        self._special = any_of(special)
        self._special_in_answers = any_of(special - usable - {"<think>", "</think>"})

    def _find_probe(self) -> tuple[bool, Render]:
        def probe(parts: bool, tools: Any, messages: list[Message], **options: Any) -> str:
            return self._render(in_dialect(messages, parts, False, False, False), tools=tools, **options)

        faults = []
        for tools, parts in product((None, TOOLS), (False, True)):
            try:
                text = probe(parts, tools, [QUESTION, ANSWER])
                if (
                    -1 < text.find(QUESTION["content"]) < text.find(ANSWER["content"])
                    and "'text'" not in text
                ):
                    return parts, partial(probe, parts, tools)
                faults.append("the chat template does not render a question and then its answer")
            except ValueError as fault:
                faults.append(str(fault))
        raise ValueError(faults[0])

    @cached_property
    def _call_dialect(self) -> tuple[bool, bool, bool]:
        chat: list[Message] = [QUESTION, {"role": "assistant", "content": "", "tool_calls": [CALL]}]
        chat += [{"role": "tool", "content": "1"}, ANSWER]
        for strings, null, ids in product((False, True), repeat=3):
            with suppress(ValueError):
                text = self._render(in_dialect(chat, self._in_parts, ids, null, strings), tools=TOOLS)
                calls = text.partition(QUESTION["content"])[2]
                if "probe_it" in calls and "value" in calls and "{'key'" not in calls:
                    return ids, null, strings
        raise ValueError("this chat template has no tools: use a model that has them, or leave out the calls")

    @cached_property
    def _lists_tools(self) -> bool:
        chat = in_dialect([QUESTION, ANSWER], self._in_parts, False, False, False)
        return "probe_it" in self._render(chat, tools=TOOLS)

    def cut(self, chat: dict[str, Any]) -> dict[str, Any]:
        """Its `pieces` are the text, as context and answers by turns. With no answer it is a prompt."""
        scored, options = chat["scored"], chat["options"]
        if chat["may_be_rendered"] and (pieces := self._already_rendered(chat)):
            return {
                "pieces": pieces,
                "notes": ["prompts that were in the template's form already"],
                "breaker": "",
            }
        if options.get("tools") and not self._lists_tools:
            raise ValueError("this chat template has no tools: use a model that has them, or leave them out")
        if "documents" in options and "documents" not in self._source:
            raise ValueError("this chat template has no documents: put them in the question")
        options = options | {
            key: quoted(options[key], self._special) for key in ("tools", "documents") if key in options
        }
        options["add_generation_prompt"] = not scored
        messages = [self._quoted(message) for message in chat["messages"]]
        dialect = self._call_dialect if any("tool_calls" in message for message in messages) else (False,) * 3

        def render(messages: list[Message], **more: Any) -> str:
            return self._render(in_dialect(messages, self._in_parts, *dialect), **options | more)

        plain = render(messages)
        if len(plain) > MAX_ADDED_CHARACTERS and len(plain) > 16 * len(str(chat)):
            raise MemoryError
        for place in (1, 0.5):  # a template may look at how a message ends
            marked = MarkedChat(messages, place)
            if MARKS.sub("", text := render(marked.messages)) == plain:
                break
        else:
            raise ValueError("the chat template rewrites the messages, so their places cannot be found")
        text, notes = self._with_every_part(text, marked, scored, render)
        bounds = [0]
        for index in scored:
            bounds += self._find_answer(text, marked, index, bounds[-2:], render)
        pieces = [MARKS.sub("", text[start:end]) for start, end in pairwise([*bounds, len(text)])]
        if BREAKER not in text:
            return {"pieces": pieces, "notes": notes, "breaker": ""}
        return {
            "pieces": pieces,
            "notes": [*notes, "examples that quote a special token, which stays text"],
            "breaker": BREAKER,
        }

    def _quoted(self, message: Message) -> Message:
        tokens = self._special_in_answers if message["role"] == "assistant" else self._special
        return {
            key: quoted(value, tokens if key == "content" else self._special)
            for key, value in message.items()
        }

    def _already_rendered(self, chat: dict[str, Any]) -> list[str] | None:
        prompt, answer = (message["content"] for message in chat["messages"][-2:])
        if not (self._added.match(prompt) and self._added.search(self._header) and self._header in prompt):
            return None
        if len(chat["messages"]) > 2 or chat["options"]:
            raise ValueError(
                "the prompt is in the template's form already, so no other field can be added to it"
            )
        if self._opening.startswith(self._begin) and not prompt.startswith(self._begin):
            prompt = self._begin + prompt
        if answer.rstrip().endswith(self.end_of_turn):
            answer = answer.rstrip().removesuffix(self.end_of_turn)
        return [prompt, answer + self.end_of_turn, ""]

    def _with_every_part(
        self, text: str, chat: MarkedChat, scored: list[int], render: Render
    ) -> tuple[str, list[str]]:
        """Only the reasoning of an earlier answer may be missing, as it is when the model is used."""

        def lost(text: str) -> list[tuple[int, str]]:
            found = set(MARKS.findall(text))
            return [part for mark, part in chat.parts.items() if mark not in found]

        def needed(parts: list[tuple[int, str]]) -> list[tuple[int, str]]:
            return [(index, part) for index, part in parts if part != "reasoning" or index in scored[-1:]]

        if needed(missing := lost(text)):
            index, part = needed(missing)[0]
            is_last = scored[-1:] == [len(chat.messages) - 1]
            text = self._as_generated(chat.messages, render) if is_last else ""
            if needed(missing := lost(text)):
                raise ValueError(
                    f"the chat template leaves out the {part} of message {index + 1} "
                    f"({chat.messages[index]['role']}): move or remove it, or use another template"
                )
        return text, [
            "earlier answers whose reasoning the template leaves out"
            for index, _ in missing
            if index in scored
        ]

    def _as_generated(self, messages: list[Message], render: Render) -> str:
        """The last answer after its prompt. Some templates keep a system prompt, or reasoning, only there."""
        prompt, last = render(messages[:-1], add_generation_prompt=True), messages[-1]
        answer = last["content"]
        if "reasoning_content" in last and "</think>" in self._source:
            answer = f"<think>\n{last['reasoning_content']}\n</think>\n\n{answer}"
        if prompt.rstrip().endswith("</think>" if "</think>" in answer else "<think>"):
            return ""
        if prompt.rstrip().endswith("<think>"):
            answer = answer.lstrip().removeprefix("<think>").lstrip()
        return f"{prompt}{self._gap}{answer}{self.end_of_turn}"

    def _follow(self, text: str, other: str, after: int) -> tuple[int, bool]:
        """How far `text` agrees with `other`, from its last mark on, and whether it does to the end."""
        if text.startswith(other):
            return len(other), True
        tail = other[max(other.rfind(MARK_LEAD), 0) :]
        mark = MARKS.match(tail)
        at = text.find(mark[0], after) if mark else 0
        if at < 0:
            return after, False
        for unit in re.findall(r"<[^<>\s]*>|\[[^][\s]*\]|\w+|\W", tail):
            if not text.startswith(unit, at):
                return at, False
            at += len(unit)
        return at, True

    def _find_answer(
        self, text: str, chat: MarkedChat, index: int, before: list[int], render: Render
    ) -> list[int]:
        """`before` has the bounds of the answer before it."""
        message = chat.messages[index]
        start, is_exact = 0, False
        if index > 0:
            start, is_exact = self._follow(
                text, render(chat.messages[:index], add_generation_prompt=True), before[0]
            )
        own, limit = [], len(text)
        for mark in MARKS.finditer(text, start):
            if chat.parts[mark[0]][0] == index:
                own.append(mark)
            elif own or chat.parts[mark[0]][0] > index:
                limit = mark.start()
                break
        own = list({mark[0]: mark for mark in reversed(own)}.values())[
            ::-1
        ]  # a result may repeat its call's name
        if not (is_exact and self._has_prompt) and own and chat.parts[own[0][0]][1] == "text":
            answer = message["content"].rpartition("</think>")[2]
            places = (
                text.find(form, max(start - len(form), before[-1]), limit)
                for form in (answer, answer.strip())
            )
            start = next((place for place in places if place >= 0), start)
        inside = max((mark.end() for mark in own), default=start)
        ender = self._enders.search(text, inside, limit)
        if not ender and "tool_calls" in message:  # calls may have an end token of their own
            stop, _ = self._follow(text, render(chat.messages[: index + 1]), start)
            ender = [None, *self._added.finditer(text, inside, min(stop, limit))][-1]
        found = [mark for mark, part in chat.parts.items() if part[0] == index and mark in text]
        if not ender or start < before[-1] or set(MARKS.findall(text, start, ender.end())) != set(found):
            raise ValueError(f"cannot tell where the chat template starts and ends message {index + 1}")
        return [start, ender.end()]


@cache
def template_of(setup: str, has_tools: bool) -> Template:
    fields = json.loads(setup)
    sources = fields.pop("sources")
    name = "tool_use" if has_tools and "tool_use" in sources else "default"
    if name not in sources:
        raise ValueError("the model has no chat template that is named default")
    return Template(sources[name], **fields)


def render_chats(setup: str, chats: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for chat in chats:
        with limits(CPU_SECONDS + len(chat["messages"]) / 10):
            cut = template_of(setup, "tools" in chat["options"]).cut(chat)
        yield cut


def end_of_turn(setup: str) -> Iterator[str]:
    with limits(CPU_SECONDS):
        token = template_of(setup, False).end_of_turn
    yield token
