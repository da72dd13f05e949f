"""Training, scoring, merging and generating with adapters, against PEFT."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from small_models import random_model, with_random_adapter
from transformers import AutoModelForCausalLM, AutoTokenizer

CHATS = Path(__file__).parents[2] / "examples/chat/keeper.jsonl"
# An f32 sum of 49,152 terms errs by about sqrt(49,152) roundings, and a loss is the logarithm of one.
LOSS_TOLERANCE = 4 * math.sqrt(49_152) * 2**-24


@pytest.fixture(scope="module")
def examples(smollm_folder):
    """Tokens and labels. This template renders a turn alike wherever it is, so prefixes give the masks."""
    tokenizer = AutoTokenizer.from_pretrained(smollm_folder)

    def tokens(messages, **options):
        return torch.tensor(tokenizer.apply_chat_template(messages, **options)["input_ids"])

    def example(messages):
        whole = tokens(messages)
        labels = torch.full_like(whole, -100)
        for turn in range(1, len(messages), 2):
            answer = slice(
                len(tokens(messages[:turn], add_generation_prompt=True)),
                len(tokens(messages[: turn + 1])) - 1,
            )
            labels[answer] = whole[answer]
        return whole, labels

    return [example(json.loads(line)["messages"]) for line in CHATS.read_text().splitlines()]


def mean_loss(model, examples):
    scored = [int((labels >= 0).sum()) for _, labels in examples]
    losses = [model(tokens[None], labels=labels[None]).loss for tokens, labels in examples]
    return sum(loss * count for loss, count in zip(losses, scored, strict=True)) / sum(scored)


@pytest.fixture
def run(finetune):
    def command(name, model, *options):
        return json.loads(finetune(name, "--model", model, *options, "--json").stdout)

    return command


@pytest.fixture
def save_small(smollm_folder, tmp_path):
    def save(kind, dtype=torch.float32, **sizes):
        model = random_model(kind, vocab_size=49_152, max_position_embeddings=200, **sizes).to(dtype)
        model.save_pretrained(tmp_path / "model")
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(smollm_folder / name, tmp_path / "model")
        return model.float()

    return save


@pytest.fixture
def few_chats(tmp_path):
    (tmp_path / "few.jsonl").write_text("".join(CHATS.read_text().splitlines(keepends=True)[:6]))
    return ["--data", tmp_path / "few.jsonl", "--format=f32"]


def test_smollm_has_the_first_ten_losses_of_peft(run, smollm_folder, examples, tmp_path):
    train = ["--data", CHATS, "--format=f32", "--no-shuffle", "--validation-tokens=0", "--batch=1"]
    run("train", smollm_folder, *train, "--lora-rank=8", "--steps=1", "--lr=0", "--out", tmp_path / "start")
    train += ["--adapter", tmp_path / "start", "--log", tmp_path / "log", "--out", tmp_path / "out"]
    # The tolerance is that of one loss, so the steps are small: larger ones amplify earlier roundings.
    train += ["--lr=1e-4", "--warmup=0", "--clip=inf"]
    run("train", smollm_folder, *train, "--steps=10", "--accumulate=2")

    base = AutoModelForCausalLM.from_pretrained(smollm_folder, dtype=torch.float32)
    model = PeftModel.from_pretrained(base, tmp_path / "start", is_trainable=True)
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-4)
    losses = []
    for step in range(10):
        loss = mean_loss(model, examples[2 * step : 2 * step + 2])
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    ours = [json.loads(line)["loss"] for line in (tmp_path / "log").read_text().splitlines()]
    assert ours == pytest.approx(losses, abs=LOSS_TOLERANCE)


@pytest.mark.parametrize("kind", ["gpt2", "llama 3", "qwen3", "granite 4"])
@torch.no_grad()
def test_peft_gets_our_loss_from_our_adapter(run, save_small, few_chats, examples, tmp_path, kind):
    base = save_small(kind, eos_token_id=2)  # <|im_end|>
    before = mean_loss(base, examples[:6])
    run(
        "train",
        tmp_path / "model",
        *few_chats,
        "--lora-rank=4",
        "--steps=3",
        "--lr=0.01",
        "--out",
        tmp_path / "out",
    )
    ours = run("eval", tmp_path / "model", *few_chats, "--adapter", tmp_path / "out")["loss"]
    model = PeftModel.from_pretrained(base, tmp_path / "out")
    assert ours == pytest.approx(mean_loss(model, examples[:6]).item(), abs=LOSS_TOLERANCE)
    assert ours < before - 100 * LOSS_TOLERANCE
    assert not any(
        "lm_head" in name or "embed" in name for name in load_file(tmp_path / "out/adapter_model.safetensors")
    )


@pytest.mark.parametrize("kind", ["gpt2", "llama 3", "qwen3", "gemma3"])
def test_a_base_model_trains_its_end_token_as_peft_does(run, save_small, few_chats, examples, tmp_path, kind):
    base = save_small(kind)
    train = [
        tmp_path / "model",
        *few_chats,
        "--no-shuffle",
        "--validation-tokens=0",
        "--batch=6",
        "--warmup=0",
        "--clip=inf",
    ]
    run("train", *train, "--lora-rank=4", "--steps=1", "--lr=0", "--out", tmp_path / "start")
    ours = run(
        "train", *train, "--adapter", tmp_path / "start", "--steps=4", "--lr=0.01", "--out", tmp_path / "out"
    )
    assert mean_loss(base, examples[:6]).item() == pytest.approx(
        run("eval", tmp_path / "model", *few_chats, "--adapter", tmp_path / "start")["loss"],
        abs=LOSS_TOLERANCE,
    )

    model = PeftModel.from_pretrained(base, tmp_path / "start", is_trainable=True).eval()
    trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
    assert any("trainable_tokens" in name for name in trained)
    optimiser = torch.optim.AdamW(trained.values(), lr=0.01)
    for _ in range(4):
        optimiser.zero_grad()
        (loss := mean_loss(model, examples[:6])).backward()
        optimiser.step()
    assert ours["loss"] == pytest.approx(loss.item(), abs=LOSS_TOLERANCE)

    run("merge", tmp_path / "model", "--adapter", tmp_path / "out", "--out", tmp_path / "merged")
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert merged.generation_config.eos_token_id == [2, 0]
    assert mean_loss(merged, examples[:6]).item() == pytest.approx(
        mean_loss(model, examples[:6]).item(), abs=LOSS_TOLERANCE
    )


@torch.no_grad()
def test_we_get_the_loss_and_the_answer_of_peft_from_its_adapter(
    run, save_small, few_chats, examples, tmp_path
):
    model = with_random_adapter(save_small("mistral"))
    model.save_pretrained(tmp_path / "adapter")
    weights = tmp_path / "adapter/adapter_model.safetensors"
    save_file({f"_orig_mod.{name}": value for name, value in load_file(weights).items()}, weights)
    adapted = [tmp_path / "model", "--adapter", tmp_path / "adapter"]
    assert run("eval", *adapted, *few_chats)["loss"] == pytest.approx(
        mean_loss(model, examples[:6]).item(), abs=LOSS_TOLERANCE
    )

    tokens, labels = examples[0]
    prompt = tokens[None, : int((labels >= 0).nonzero()[0])]
    expected = model.generate(input_ids=prompt, max_new_tokens=8, do_sample=False)[0, -8:].tolist()
    options = ["--chat", "--prompt=Who are you?", "--tokens=8", "--temperature=0", "--format=f32"]
    assert run("generate", *adapted, *options)["tokens"] == expected


@pytest.mark.parametrize("kind", ["gpt2", "llama 3"])
@torch.no_grad()
def test_a_merge_keeps_an_adapter_that_bf16_would_round_away(run, save_small, tmp_path, kind):
    base = save_small(kind, torch.bfloat16)
    before = {name: value.clone() for name, value in base.state_dict().items()}
    model = with_random_adapter(base, lora_alpha=0.01)
    model.save_pretrained(tmp_path / "adapter")
    expected = model.merge_and_unload().state_dict()
    change = math.hypot(*((value - before[name]).norm() for name, value in expected.items()))
    error = math.hypot(*((value - value.bfloat16()).norm() for value in expected.values()))

    for name, dtype in [("f32", torch.float32), ("bf16", torch.bfloat16)]:
        options = ["--adapter", tmp_path / "adapter", "--dtype", name, "--out", tmp_path / name]
        assert run("merge", tmp_path / "model", *options)["bf16_error"] == pytest.approx(
            error / change, rel=2**-8
        )
        merged = AutoModelForCausalLM.from_pretrained(tmp_path / name).state_dict()
        torch.testing.assert_close(merged, {key: value.to(dtype) for key, value in expected.items()})


def test_accumulated_passes_give_the_step_of_one_batch(run, save_small, few_chats, examples, tmp_path):
    model = save_small("qwen2")
    options = [
        "--steps=2",
        "--no-shuffle",
        "--lr=0.01",
        "--batch=2",
        "--accumulate=3",
        "--out",
        tmp_path / "out",
    ]
    ours = run("train", tmp_path / "model", *few_chats, *options)["loss"]
    mean_loss(model, examples[:6]).backward()
    torch.optim.AdamW(model.parameters(), lr=0.01).step()
    assert ours == pytest.approx(mean_loss(model, examples[:6]).item(), abs=LOSS_TOLERANCE)
    assert not any(
        AutoModelForCausalLM.from_pretrained(tmp_path / "out", output_loading_info=True)[1].values()
    )


def test_the_trl_example_saves_an_adapter_that_we_load(run, save_small, few_chats, tmp_path):
    save_small("llama", hidden_size=64, intermediate_size=64)
    options = ["--model", tmp_path / "model", "--steps=3", "--out", tmp_path / "out"]
    printed = subprocess.check_output([sys.executable, CHATS.parents[1] / "trl_chat.py", *options], text=True)
    assert "lm_head: it was never called" in printed
    assert "q_proj.lora_A.default (2): it is too thin" in printed
    before = run("eval", tmp_path / "model", *few_chats)["loss"]
    assert run("eval", tmp_path / "model", *few_chats, "--adapter", tmp_path / "out")["loss"] < before
