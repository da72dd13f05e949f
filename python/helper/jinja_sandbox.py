"""Jinja as Transformers sets it up for chat templates, with limits on time and memory."""

import json
import resource
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

MAX_MEMORY_BYTES = 1 << 30

# With a real clock, a run that is resumed tomorrow would have other data. This is Llama 3's default.
TODAY = datetime(2024, 7, 26)


class Generation(Extension):
    """Lets {% generation %} through. Few templates have it, so answers are found without it."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


@contextmanager
def limits(cpu_seconds: float) -> Iterator[None]:
    """Past its time the process dies of SIGPROF, since no handler runs inside one huge operation."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if not 0 <= before[0] < MAX_MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, before[1]))
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    except MemoryError:
        raise ValueError("the chat template was stopped, since its text grows without end") from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, before)


def compile_template(source: str, variables: dict[str, Any]) -> Callable[..., str]:
    """The result takes messages and more variables, and raises ValueError for the template's faults."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(raise_exception=raise_exception, strftime_now=TODAY.strftime)
    try:
        template = environment.from_string(source)
    except (TemplateError, SyntaxError, RecursionError) as error:
        raise ValueError(f"the chat template is not valid Jinja: {error}") from error
    template.globals = dict(template.globals)  # copying a ChainMap takes longer than most rendering
    defaults = {**variables, "tools": None, "documents": None, "add_generation_prompt": False}

    def render(messages: list[Any], /, **options: Any) -> str:
        try:
            return template.render({**defaults, **options, "messages": messages})
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"the chat template fails: {error}") from error

    return render
