"""Turns chat data into tokens for xdna-finetune, through any chat template that Transformers can render."""

from __future__ import annotations

import argparse
import csv
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Message = dict[str, Any]

UNSCORED = -100
MARKER = "\ue000\ue001"  # private-use characters, which no template treats specially
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}


def read_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each with its place. A line of JSON is left as text, so that its errors have one too."""
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() in (".csv", ".tsv"):
        csv.field_size_limit(len(text))
        separator = min(",;\t", key=lambda sign: (text + sign).find(sign))
        rows = csv.DictReader(text.splitlines(keepends=True), delimiter=separator)
        rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        yield from ((f"line {rows.line_num}", row) for row in rows if any(row.values()))
    elif text.lstrip().startswith("["):
        yield from ((f"record {number}", record) for number, record in enumerate(json.loads(text), 1))
    else:
        yield from (
            (f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()
        )


def parsed(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def conversation_of(record: dict[str, Any]) -> tuple[list[Message], int]:
    """The messages, and how many of them are only a prompt."""
    unscored = 0
    if listed := record.get("messages") or record.get("conversations"):
        messages = [
            {"role": SHAREGPT_ROLES.get(turn["from"], turn["from"]), "content": turn["value"]}
            if "from" in turn
            else turn
            for turn in parsed(listed)
        ]
    elif isinstance(record.get("prompt"), list):
        messages, unscored = record["prompt"] + record["completion"], len(record["prompt"])
    elif "instruction" in record:
        question = "\n\n".join(filter(None, [record["instruction"], record.get("input")]))
        messages = exchange(question, record["output"])
    else:
        messages = exchange(record["prompt"], record["completion"])
    if record.get("system") and messages[0]["role"] != "system":
        return [{"role": "system", "content": record["system"]}, *messages], unscored + 1
    return messages, unscored


def exchange(question: str, answer: str) -> list[Message]:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


class Encoder:
    """Finds the answers in what a template renders."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        after_answer = self.render(exchange("?", MARKER)).partition(MARKER)[2]
        added = tokenizer.added_tokens_decoder
        ends = [
            added[token]
            for token in tokenizer.encode(after_answer, add_special_tokens=False)
            if token in added
        ]
        if not ends:
            raise ValueError(
                "the chat template ends an answer with no special token, so a model could not learn to stop"
            )
        self.end_of_turn: str = ends[0].content

    def render(self, messages: list[Message], **options: Any) -> str:
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False, **options))

    def find_answer(self, text: str, messages: list[Message], index: int, tools: Any) -> range:
        """Its characters, through its end token."""
        # Some templates render a turn in another way once it is no longer the last.
        marked = [*messages[:index], messages[index] | {"content": MARKER}, *messages[index + 1 :]]
        leads = [self.render(messages[:index], tools=tools, add_generation_prompt=True)] if index else []
        leads.append(self.render(marked, tools=tools).partition(MARKER)[0])
        start = end = next((len(lead) for lead in leads if text.startswith(lead)), len(text))
        for _ in range(1 + str(messages[index].get("content")).count(self.end_of_turn)):
            found = text.find(self.end_of_turn, end)
            if found < 0 or found - start > len(self.render(messages[: index + 1], tools=tools)) - len(
                leads[0]
            ):
                raise ValueError(f"cannot tell where message {index + 1} lies in what the template renders")
            end = found + len(self.end_of_turn)
        return range(start, end)

    def encode(self, record: dict[str, Any]) -> dict[str, list[int]]:
        messages, unscored = conversation_of(record)
        tools = parsed(record.get("tools") or None)
        text = self.render(messages, tools=tools)
        answers = [
            self.find_answer(text, messages, index, tools)
            for index in range(unscored, len(messages))
            if messages[index]["role"] == "assistant"
        ]
        if not answers:
            raise ValueError("the conversation has no answer by the assistant")
        # The template has given any begin token.
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        labels = [
            token if any(max(begin, end - 1) in answer for answer in answers) else UNSCORED
            for token, (begin, end) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        ]
        return {"input_ids": encoded["input_ids"], "labels": labels}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m xdna_gemm.chat", description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the hub")
    parser.add_argument("data", type=Path, help="JSON Lines, a JSON array or CSV, in UTF-8")
    parser.add_argument("-o", "--output", type=Path, required=True, help="JSON Lines of input_ids and labels")
    options = parser.parse_args()
    if options.output.resolve() == options.data.resolve():
        parser.error("the output would overwrite the data")

    from jinja2 import TemplateError
    from transformers import AutoTokenizer

    place = options.model
    try:
        encoder = Encoder(AutoTokenizer.from_pretrained(options.model))
        place = options.data
        lines = []
        for part, record in read_records(options.data):
            place = f"{options.data}, {part}"
            lines.append(json.dumps(encoder.encode(parsed(record))) + "\n")
        if not lines:
            raise ValueError("it holds no example")
        place = options.output
        with tempfile.TemporaryDirectory(dir=options.output.parent) as folder:
            Path(folder, "whole").write_text("".join(lines))
            Path(folder, "whole").replace(options.output)
    except KeyError as error:
        sys.exit(f"{place}: there is no field {error}: see docs/training-data.md for the forms")
    except UnicodeDecodeError as error:
        sys.exit(f"{place}: {error}: save it as UTF-8")
    except (OSError, ValueError, TypeError, AttributeError, csv.Error, TemplateError) as error:
        sys.exit(f"{place}: {error}")
    print(f"Wrote {len(lines)} examples to {options.output}")


if __name__ == "__main__":
    main()
