"""The fine-tuner's logits, loss and gradients against Transformers and PEFT, which run in f64."""

import copy
import json
import math
import statistics
import subprocess

import numpy as np
import pytest
import torch
from rounded_torch import round_gemm_inputs
from safetensors.torch import load_file
from small_models import KINDS, VOCABULARY, random_model, with_random_adapter

# A gradient has passed through 30 sums of at most 101 terms, whose errors add as a random walk.
F32_TOLERANCE = 4 * math.sqrt(30 * 101) * 2**-24


def random_sequences(*lengths, unscored=0):
    """Tokens and labels. The first `unscored` targets of each sequence add nothing to the loss."""
    rows = [torch.randint(VOCABULARY, (length + 1,)) for length in lengths]
    return [(row, row.masked_fill(torch.arange(len(row)) <= unscored, -100)) for row in rows]


def torch_pass(model, sequences):
    logits = torch.cat([model(tokens[None, :-1]).logits[0] for tokens, _ in sequences])
    loss = torch.nn.functional.cross_entropy(logits, torch.cat([labels[1:] for _, labels in sequences]))
    loss.backward()
    gradients = {
        name.removeprefix("transformer.").replace(".default", ""): p.grad
        for name, p in model.named_parameters()
        if p.requires_grad
    }
    return {"logits": logits.detach(), "loss": loss.detach()} | gradients


@pytest.fixture
def our_pass(build_folder, tmp_path):
    """Runs what has been saved in tmp_path."""

    def run(sequences, number_format="f32"):
        words = [
            " ".join(f"{'~' * (label < 0)}{token}" for token, label in torch.stack(pair, 1).tolist())
            for pair in sequences
        ]
        loss = float(
            subprocess.check_output([build_folder / "tests/bin/model-pass", tmp_path, number_format, *words])
        )
        logits = torch.from_numpy(np.load(tmp_path / "logits.npy"))
        return {"logits": logits, "loss": loss} | load_file(tmp_path / "gradients.safetensors")

    return run


def worst_distance(results, expected):
    assert results.keys() == expected.keys()
    return max(float((results[name] - value).norm() / value.norm()) for name, value in expected.items())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lora", [False, True], ids=["full", "lora"])
def test_f32_matches_transformers_and_peft(our_pass, tmp_path, kind, lora):
    model = random_model(kind)
    model.save_pretrained(tmp_path)
    if lora:
        model = with_random_adapter(model)
        model.save_pretrained(tmp_path / "adapter")
    sequences = random_sequences(101, 7, 101, 90, unscored=3)  # more to score than one slice of logits holds
    assert worst_distance(our_pass(sequences), torch_pass(model.double(), sequences)) < F32_TOLERANCE


def test_the_older_spelling_of_rope_scaling(our_pass, tmp_path):
    model = random_model("llama 3")
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    (tmp_path / "config.json").write_text(json.dumps(config))
    sequences = random_sequences(101)
    assert worst_distance(our_pass(sequences), torch_pass(model.double(), sequences)) < F32_TOLERANCE


def test_an_adapter_of_some_layers(our_pass, tmp_path):
    model = random_model("qwen3")
    model.save_pretrained(tmp_path)
    model = with_random_adapter(model, target_modules=r".*\.1\..*\.(k|down)_proj")
    model.save_pretrained(tmp_path / "adapter")
    sequences = random_sequences(9)
    assert worst_distance(our_pass(sequences), torch_pass(model.double(), sequences)) < F32_TOLERANCE


def test_bf16_matches_a_model_with_rounded_gemm_inputs(our_pass, tmp_path):
    # Now and then f32's own error tips a value over to the other bf16, and all that follows it differs. In so
    # small a batch that spoils a minority of models, and never by more than the rounding itself.
    distances = []
    for seed in range(9):
        model = random_model(seed=seed)
        model.save_pretrained(tmp_path)
        sequences = random_sequences(6)
        ours = our_pass(sequences, "bf16")
        expected = torch_pass(round_gemm_inputs(copy.deepcopy(model).double()), sequences)
        unrounded = torch_pass(model.double(), sequences)
        distances.append(worst_distance(ours, expected))
        assert distances[-1] < worst_distance(unrounded, expected)
    assert statistics.median(distances) < F32_TOLERANCE
