"""What a chat template does, as learned from how it renders small chats."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from itertools import product
from os.path import commonprefix
from typing import Any

from chat_marks import Message, any_of
from jinja_sandbox import compile_template

Render = Callable[..., str]

MAX_ADDED_CHARACTERS = 1 << 20
QUESTION, ANSWER = {"role": "user", "content": "Quoth?"}, {"role": "assistant", "content": "Anon."}
CALL = {"type": "function", "function": {"name": "probe_it", "arguments": {"key": "value"}}}
PROPERTIES = {"key": {"type": "string", "description": "K"}}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["key"]}
FUNCTION = {"name": "probe_it", "description": "Probes.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]


def in_dialect(
    messages: list[Message], parts: bool, ids: bool = False, null: bool = False, strings: bool = False
) -> list[Message]:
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


class Habits:
    def __init__(
        self, source: str, variables: dict[str, str], added: dict[str, bool], end_of_text: str
    ) -> None:
        """`added` says of each added token whether it is special."""
        self.source = source
        self._render = compile_template(source, variables)
        self.added = any_of(token for token in added if token.strip())
        self._in_parts, probe = self._find_probe()
        whole, longer = probe([QUESTION, ANSWER]), probe([QUESTION, ANSWER, QUESTION])
        prompt = probe([QUESTION], add_generation_prompt=True)
        opening, _, rest = whole.partition(QUESTION["content"])
        between, _, last = rest.partition(ANSWER["content"])
        earlier = longer.partition(ANSWER["content"])[2].partition(QUESTION["content"])[0]

        begin = variables.get("bos_token", "")
        self.begin = begin if opening.startswith(begin) else ""
        self.has_prompt = prompt != probe([QUESTION])
        self.header = commonprefix(
            [between, prompt.partition(QUESTION["content"])[2]]
        ).strip()  # of an answer
        self.gap = "" if self.has_prompt else between[len(between.rstrip()) :]

        def ender(text: str) -> list[str]:
            """The model's own end token, if every answer has it; or else the first special one."""
            if end_of_text in self.added.findall(commonprefix([last, earlier])):
                return [end_of_text]
            return sorted(self.added.findall(text), key=lambda token: not added[token])[:1]

        if not ender(last):
            raise ValueError(
                "the chat template has no end token after the last answer, so no model could learn to stop"
            )
        self.end_of_turn = ender(last)[0]
        self.enders = any_of(ender(last) + ender(earlier))

        # Not every token that frames a turn is called special. An answer may use those that frame none.
        framing = self.added.findall(opening)[-1:] + self.added.findall(between)[:1] + ender(last)
        special = {token for token in added if added[token]}.union(framing)
        usable = {token for token in special if token in source and token not in whole + longer + end_of_text}
        self.special = any_of(special)
        self.special_in_answers = any_of(special - usable - {"<think>", "</think>"})

    def renderer(self, has_calls: bool, options: dict[str, Any]) -> Render:
        """For one chat, in the form that this template needs."""
        if options.get("tools") and not self._lists_tools:
            raise ValueError("this chat template has no tools: use a model that has them, or leave them out")
        if "documents" in options and "documents" not in self.source:
            raise ValueError("this chat template has no documents: put them in the question")
        dialect = self._call_dialect if has_calls else ()

        def render(messages: list[Message], **more: Any) -> str:
            text = self._render(in_dialect(messages, self._in_parts, *dialect), **options | more)
            if len(text) > MAX_ADDED_CHARACTERS and len(text) > 16 * len(str((messages, options))):
                raise MemoryError
            return text

        return render

    def _find_probe(self) -> tuple[bool, Render]:
        def probe(parts: bool, tools: Any, messages: list[Message], **options: Any) -> str:
            return self._render(in_dialect(messages, parts), tools=tools, **options)

        faults = []
        for tools, parts in product((None, TOOLS), (False, True)):
            try:
                text = probe(parts, tools, [QUESTION, ANSWER])
                in_order = -1 < text.find(QUESTION["content"]) < text.find(ANSWER["content"])
                if in_order and "'text'" not in text:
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
        return "probe_it" in self._render(in_dialect([QUESTION, ANSWER], self._in_parts), tools=TOOLS)
