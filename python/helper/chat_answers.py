"""Finds the answers in a template's text.

A chat is rendered twice: as it is, and with a mark in every message. The marks show where each message went,
and whether the template dropped it. An answer runs from its generation prompt through its end token.
"""

import re
from itertools import pairwise

from chat_habits import Habits, Render
from chat_marks import MARK_LEAD, MARKS, MarkedChat, Message


class Rendering:
    def __init__(self, habits: Habits, render: Render, messages: list[Message], scored: list[int]) -> None:
        self._habits, self._render, self._scored = habits, render, scored
        plain = render(messages)
        for place in (1, 0.5):  # a template may look at how a message ends
            self._chat = MarkedChat(messages, place)
            self._text = render(self._chat.messages)
            if MARKS.sub("", self._text) == plain:
                break
        else:
            raise ValueError("the chat template rewrites the messages, so their places cannot be found")

        # Only the reasoning of an earlier answer may be missing, as it is when the model is used.
        if needed := self._needed():
            self._text = self._as_generated() if scored[-1:] == [len(messages) - 1] else ""
            if self._needed():
                index, part = needed[0]
                raise ValueError(
                    f"the chat template leaves out the {part} of message {index + 1} "
                    f"({messages[index]['role']}): move or remove it, or use another template"
                )

    def pieces(self) -> list[str]:
        """The text, as context and answers by turns."""
        bounds = [0]
        for index in self._scored:
            bounds += self._find_answer(index, bounds[-2:])
        return [MARKS.sub("", self._text[start:end]) for start, end in pairwise([*bounds, len(self._text)])]

    def lost(self) -> list[tuple[int, str]]:
        """The messages and parts that the template left out."""
        found = set(MARKS.findall(self._text))
        return [part for mark, part in self._chat.parts.items() if mark not in found]

    def _needed(self) -> list[tuple[int, str]]:
        return [
            (index, part) for index, part in self.lost() if part != "reasoning" or index in self._scored[-1:]
        ]

    def _prompt_for(self, index: int) -> str:
        return self._render(self._chat.messages[:index], add_generation_prompt=True)

    def _as_generated(self) -> str:
        """The last answer after its prompt. Some templates keep a system prompt, or reasoning, only there."""
        prompt, last = self._prompt_for(-1), self._chat.messages[-1]
        answer = last["content"]
        if "reasoning_content" in last and "</think>" in self._habits.source:
            answer = f"<think>\n{last['reasoning_content']}\n</think>\n\n{answer}"
        if prompt.rstrip().endswith("</think>" if "</think>" in answer else "<think>"):
            return ""
        if prompt.rstrip().endswith("<think>"):
            answer = answer.lstrip().removeprefix("<think>").lstrip()
        return f"{prompt}{self._habits.gap}{answer}{self._habits.end_of_turn}"

    def _follow(self, other: str, after: int) -> tuple[int, bool]:
        """How far the text agrees with `other`, from its last mark on, and whether it does to the end."""
        if self._text.startswith(other):
            return len(other), True
        tail = other[max(other.rfind(MARK_LEAD), 0) :]
        mark = MARKS.match(tail)
        at = self._text.find(mark[0], after) if mark else 0
        if at < 0:
            return after, False
        for unit in re.findall(r"<[^<>\s]*>|\[[^][\s]*\]|\w+|\W", tail):
            if not self._text.startswith(unit, at):
                return at, False
            at += len(unit)
        return at, True

    def _find_answer(self, index: int, before: list[int]) -> list[int]:
        """`before` has the bounds of the answer before it."""
        text, parts, message = self._text, self._chat.parts, self._chat.messages[index]
        start, is_exact = self._follow(self._prompt_for(index), before[0]) if index > 0 else (0, False)
        own: dict[str, int] = {}  # where each mark first ends, since a result may repeat its call's name
        limit = len(text)
        for mark in MARKS.finditer(text, start):
            if parts[mark[0]][0] == index:
                own.setdefault(mark[0], mark.end())
            elif own or parts[mark[0]][0] > index:
                limit = mark.start()
                break
        if not (is_exact and self._habits.has_prompt) and own and parts[next(iter(own))][1] == "text":
            answer = message["content"].rpartition("</think>")[2]
            forms = (answer, answer.strip())
            places = (text.find(form, max(start - len(form), before[-1]), limit) for form in forms)
            start = next((place for place in places if place >= 0), start)
        inside = max(own.values(), default=start)
        ender = self._habits.enders.search(text, inside, limit)
        if not ender and "tool_calls" in message:  # calls may have an end token of their own
            stop, _ = self._follow(self._render(self._chat.messages[: index + 1]), start)
            ender = [None, *self._habits.added.finditer(text, inside, min(stop, limit))][-1]
        found = {mark for mark, part in parts.items() if part[0] == index and mark in text}
        if not ender or start < before[-1] or set(MARKS.findall(text, start, ender.end())) != found:
            raise ValueError(f"cannot tell where the chat template starts and ends message {index + 1}")
        return [start, ender.end()]
