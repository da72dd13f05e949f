"""Chat data's tokens and masks against Transformers, which renders the real templates."""

import json
from datetime import datetime
from pathlib import Path

import pytest
import trl
from small_models import random_model
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TEMPLATES = Path(trl.__file__).parent / "chat_templates"
MARKS = [
    "<|im_start|>",
    "<|im_end|>",
    "<|begin_of_text|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eot_id|>",
]
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QUESTIONS = ["What's 1234 + 5?", " Cafe\u0301, WE'LL say\n\n", "assistant\n日本語 😀"]
ANSWERS = ["1239.", "Oui!\n\nTrès bien", "A"]
TURNS = [
    {"role": role, "content": content}
    for pair in zip(QUESTIONS, ANSWERS, strict=True)
    for role, content in zip(["user", "assistant"], pair, strict=True)
]
CONVERSATIONS = [TURNS[:2], TURNS, [{"role": "system", "content": "Be brief. "}, *TURNS[2:]]]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture
def show(finetune):
    def run(model, data, number):
        shown = json.loads(
            finetune("show", "--model", model, "--data", data, "--example", number, "--json").stdout
        )
        labels = [
            token if scored else -100 for token, scored in zip(shown["tokens"], shown["scored"], strict=True)
        ]
        return {"input_ids": shown["tokens"], "labels": labels}

    return run


@pytest.fixture
def model_with(gpt2_folder, tmp_path):
    """GPT-2's merges, in the form of Llama 3's or Qwen's tokenizer, with a template of TRL's."""

    def make(template):
        core = Tokenizer.from_file(str(gpt2_folder / "tokenizer.json"))
        core.add_special_tokens(MARKS)
        is_llama = template.startswith("llama")
        pattern = Regex(LLAMA3_PATTERN if is_llama else LLAMA3_PATTERN.replace("{1,3}", ""))
        core.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(pattern, "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
        if is_llama:
            core.model.ignore_merges = True
            begin = (MARKS[2], core.token_to_id(MARKS[2]))
            core.post_processor = processors.TemplateProcessing(f"{MARKS[2]} $A", special_tokens=[begin])
        else:
            core.normalizer = normalizers.NFC()
        tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=core,
            bos_token=MARKS[2] if is_llama else None,
            eos_token=MARKS[5 if is_llama else 1],
        )
        tokenizer.chat_template = (TEMPLATES / f"{template}.jinja").read_text()
        tokenizer.save_pretrained(tmp_path)
        random_model("llama", vocab_size=len(tokenizer), max_position_embeddings=999).config.save_pretrained(
            tmp_path
        )
        return tokenizer

    return make


def scored_texts(example, tokenizer):
    runs = [[]]
    for label in example["labels"]:
        runs[-1].append(label) if label >= 0 else runs.append([])
    return [tokenizer.decode(run) for run in runs if run]


def check_conversations(show, model, tokenizer, data):
    write_lines(data, [{"messages": messages} for messages in CONVERSATIONS])
    for number, messages in enumerate(CONVERSATIONS, 1):
        ours = show(model, data, number)
        assert (
            ours["input_ids"]
            == tokenizer.apply_chat_template(messages, strftime_now=datetime(2024, 7, 26).strftime)[
                "input_ids"
            ]
        )
        answers = [turn["content"] + tokenizer.eos_token for turn in messages if turn["role"] == "assistant"]
        assert [
            text.removeprefix("<think>\n\n</think>\n\n") for text in scored_texts(ours, tokenizer)
        ] == answers
        assert (
            ours["input_ids"].count(tokenizer.convert_tokens_to_ids(MARKS[2])) <= 1
            or MARKS[2] not in tokenizer.vocab
        )


def test_smollm(show, smollm_folder, tmp_path):
    check_conversations(
        show, smollm_folder, AutoTokenizer.from_pretrained(smollm_folder), tmp_path / "a.jsonl"
    )


@pytest.mark.parametrize(
    "template", ["llama3", "llama3_1", "llama3_2", "qwen2_5", "qwen3", "qwen3_instruct_2507"]
)
def test_real_templates(show, model_with, tmp_path, template):
    check_conversations(show, tmp_path, model_with(template), tmp_path / "a.jsonl")


def test_a_document_has_one_begin_token(finetune, model_with, tmp_path):
    tokenizer = model_with("llama3")
    (tmp_path / "a.txt").write_text(text := "".join(QUESTIONS))
    shown = finetune("show", "--model", tmp_path, "--data", tmp_path / "a.txt", "--json").stdout
    assert json.loads(shown)["tokens"] == tokenizer.encode(text)


@pytest.mark.parametrize("template", ["qwen2_5", "qwen3", "llama3_1"])
def test_tool_calls(show, model_with, tmp_path, template):
    tokenizer = model_with(template)
    tools = [{"type": "function", "function": {"name": "tide", "description": "Its <height>"}}]

    def messages(arguments):
        call = {"type": "function", "function": {"name": "tide", "arguments": arguments}}
        return [
            TURNS[0],
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "3 m"},
            TURNS[1],
        ]

    arguments = {"port": "\u00d6ban", "day": 2}
    data = write_lines(tmp_path / "a.jsonl", [{"messages": messages(json.dumps(arguments)), "tools": tools}])
    example = show(tmp_path, data, 1)
    assert (
        example["input_ids"] == tokenizer.apply_chat_template(messages(arguments), tools=tools)["input_ids"]
    )
    call, answer = scored_texts(example, tokenizer)
    assert call.removeprefix("<tool_call>\n").startswith('{"name": "tide"')
    assert json.dumps(arguments, ensure_ascii=False) in call and "3 m" not in call
    assert answer.removeprefix("<think>\n\n</think>\n\n") == ANSWERS[0] + tokenizer.eos_token


def test_reasoning_and_its_absence(show, model_with, tmp_path):
    tokenizer = model_with("qwen3")
    thought = {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nHigh."}
    messages = [TURNS[0], thought, TURNS[2], thought]
    without = {"messages": TURNS[:2], "chat_template_kwargs": {"enable_thinking": False}}
    data = write_lines(tmp_path / "a.jsonl", [{"messages": messages}, without])
    example = show(tmp_path, data, 1)
    assert example["input_ids"] == tokenizer.apply_chat_template(messages)["input_ids"]
    assert scored_texts(example, tokenizer) == ["High.<|im_end|>", thought["content"] + "<|im_end|>"]
    assert scored_texts(show(tmp_path, data, 2), tokenizer) == [ANSWERS[0] + "<|im_end|>"]


def test_parquet_gives_the_examples_of_json(finetune, show, smollm_folder, tmp_path):
    import pyarrow.parquet  # after PyTorch, which needs a newer C++ runtime than this would load

    records = [{"messages": TURNS[:2]}, {"messages": [TURNS[0], TURNS[1] | {"weight": 0}, *TURNS[2:]]}]
    lines, table = write_lines(tmp_path / "a.jsonl", records), tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), table)
    assert show(smollm_folder, table, 2) == show(smollm_folder, lines, 2)
    table.write_bytes(table.read_bytes()[:-9])
    assert "is damaged" in finetune("show", "--model", smollm_folder, "--data", table, check=False).stderr


def test_a_template_that_loops_is_stopped(finetune, model_with, tmp_path):
    model_with("qwen3")
    (tmp_path / "chat_template.jinja").write_text("{% for _ in range(99999) %}" * 3 + "{% endfor %}" * 3)
    data = write_lines(tmp_path / "a.jsonl", [{"messages": TURNS}])
    refusal = finetune("show", "--model", tmp_path, "--data", data, check=False)
    assert refusal.returncode == 2 and "line 1: the chat template was stopped" in refusal.stderr
