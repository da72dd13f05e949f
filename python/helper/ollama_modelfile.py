"""A Modelfile for Ollama, whose templates are in Go's language, and not in Jinja.

The model's template renders small chats, and what it puts around their messages becomes the Go template.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle

from chat_habits import Render
from chat_templates import CPU_SECONDS, habits_of
from jinja_sandbox import limits

SYSTEM = "Zsystem."
TURNS = [f"Zturn{number}." for number in range(7)]  # questions and answers


def prompt_for(render: Render, turns: int, has_system: bool = False) -> str:
    messages = [{"role": "system", "content": SYSTEM}] if has_system else []
    messages += [
        {"role": role, "content": text} for role, text in zip(cycle(["user", "assistant"]), TURNS[:turns])
    ]
    return render(messages, add_generation_prompt=True)


@dataclass(frozen=True)
class Frame:
    """What stands around the messages. SYSTEM marks the place of the system prompt."""

    opening: str
    before_answer: str
    after_answer: str
    closing: str
    system_opening: str = ""  # in place of the opening
    system_before_last: str = ""  # Mistral puts it with the last question

    def fits(self, render: Render, has_system: bool) -> bool:
        text = self.system_opening if has_system else self.opening
        for last in range(0, len(TURNS), 2):
            ending = self.system_before_last * has_system + TURNS[last] + self.closing
            if text + ending != prompt_for(render, last + 1, has_system):
                return False
            text += TURNS[last] + self.before_answer + "".join(TURNS[last + 1 : last + 2]) + self.after_answer
        return True

    def default_system(self) -> str:
        before, _, after = map(re.escape, self.system_opening.partition(SYSTEM))
        found = re.fullmatch(f"{before}(.*){after}", self.opening, re.DOTALL)
        return found[1] if found else ""


def find_frame(render: Render) -> Frame | None:
    pieces = re.split("|".join(map(re.escape, TURNS)), prompt_for(render, 3))
    if len(pieces) != 4 or not (plain := Frame(*pieces)).fits(render, has_system=False):
        return None
    try:
        opening = prompt_for(render, 1, has_system=True).partition(TURNS[0])[0]
    except ValueError:
        opening = ""
    if SYSTEM not in opening:  # Ollama cannot refuse a system prompt, so it joins the first question
        return replace(plain, system_opening=f"{plain.opening}{SYSTEM}\n\n")
    first = replace(plain, system_opening=opening)
    last = replace(
        plain, system_opening=plain.opening, system_before_last=opening.removeprefix(plain.opening)
    )
    return next((frame for frame in (first, last) if frame.fits(render, has_system=True)), None)


def go_text(text: str) -> str:
    """An action that prints the text. Inside one, neither Go nor the Modelfile takes any of it for syntax."""
    escapes = {"\n": r"\n", '"': r"\"", "\\": r"\\"}

    def literal(part: str) -> str:
        return "".join(escapes.get(c, c if c.isprintable() else rf"\U{ord(c):08x}") for c in part)

    return "{{ $.System }}".join(
        f'{{{{ "{literal(part)}" }}}}' if part else "" for part in text.split(SYSTEM)
    )


def go_template(frame: Frame, begin: str) -> str:
    system_opening, opening = (
        go_text(text.removeprefix(begin)) for text in (frame.system_opening, frame.opening)
    )
    before_last = go_text(frame.system_before_last)
    lines = [
        "{{- if .System }}" + system_opening,
        "{{- else }}" + opening,
        "{{- end }}",
        "{{- range $i, $_ := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}",
        '{{- if eq .Role "user" }}'
        + ("{{ if and $last $.System }}" + before_last + "{{ end }}") * bool(before_last),
        "{{- .Content }}{{ if $last }}" + go_text(frame.closing) + "{{ end }}",
        '{{- else if eq .Role "assistant" }}' + go_text(frame.before_answer),
        "{{- .Content }}{{ if not $last }}" + go_text(frame.after_answer) + "{{ end }}",
        "{{- end }}{{ end }}",
    ]
    return "\n".join(lines)


def is_quotable(text: str) -> bool:
    """A Modelfile has no escapes, and Ollama drops the characters that do not print."""
    return bool(text) and '"""' not in text and text.replace("\n", "").isprintable()


def chat_form(setup: str) -> Iterator[dict[str, object]]:
    """What the GGUF file needs to know of the template."""
    with limits(CPU_SECONDS):
        sample = prompt_for(habits_of(setup, False).renderer(False, {}), 3)
    fields = json.loads(setup)
    begin, end = (fields["variables"].get(role, "") for role in ("bos_token", "eos_token"))
    yield {"templates": fields["sources"], "sample": sample, "begin": begin, "end": end}


def modelfile(file_name: str, setup: str | None, begin: str, stops: list[str]) -> Iterator[str | None]:
    """None if no frame fits the template. Ollama's tokenizer adds `begin` by itself."""
    if not is_quotable(file_name):
        raise ValueError(
            f"a Modelfile cannot name {file_name!r}: choose a name that prints, with no triple quotes"
        )
    lines = [f'FROM """./{file_name}"""', "PARAMETER repeat_penalty 1"]
    lines += [f'PARAMETER stop """{stop}"""' for stop in stops if is_quotable(stop)]
    if setup is None:
        lines.append('TEMPLATE """{{ .Prompt }}"""')
    else:
        with limits(CPU_SECONDS):
            frame = find_frame(habits_of(setup, False).renderer(False, {}))
        if frame is None:
            yield None
            return
        lines.append("PARAMETER temperature 0")
        if is_quotable(system := frame.default_system()):  # the template holds it too, escaped
            lines.append(f'SYSTEM """{system}"""')
        lines.append(f'TEMPLATE """{go_template(frame, begin)}"""')
    yield "\n".join(lines) + "\n"
