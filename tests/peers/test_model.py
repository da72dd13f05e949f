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
from small_models import GEMMA, KINDS, LLAMA3_ROPE, VOCABULARY, random_model, with_random_adapter
from transformers import AutoModelForCausalLM

# A gradient has passed through 30 sums of at most 101 terms, whose errors add as a random walk.
F32_TOLERANCE = 4 * math.sqrt(30 * 101) * 2**-24


def random_sequences(*lengths, unscored=0):
    """Tokens and labels. The first `unscored` targets of each sequence add nothing to the loss."""
    rows = [torch.randint(VOCABULARY, (length + 1,)) for length in lengths]
    return [(row, row.masked_fill(torch.arange(len(row)) <= unscored, -100)) for row in rows]


def torch_pass(model, sequences):
    logits = torch.cat([model(tokens[None, :-1], use_cache=False).logits[0] for tokens, _ in sequences])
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


DROP = object()
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 25}
LONGROPE = {"type": "longrope", "short_factor": [1.0, 1.5], "long_factor": [2.0, 7.0]}
SLIDING = {"use_sliding_window": True, "sliding_window": 6, "layer_types": DROP}
PHI4 = {"partial_rotary_factor": 0.75, "original_max_position_embeddings": 20, "rope_parameters": DROP}
# Changes to a saved config, so that they are spelt as published models spell them.
SETTINGS = {
    "llama3 as rope_scaling": ("llama", {"rope_scaling": LLAMA3_ROPE, "rope_parameters": DROP}),
    "theta at the top": ("llama", {"rope_theta": 50.0, "rope_parameters": DROP}),
    "an empty rope_scaling": ("llama 3", {"rope_scaling": {}}),
    "linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 3.0}}),
    "yarn": ("qwen3", {"rope_scaling": YARN, "rope_theta": 100.0}),
    "yarn's own ramp": (
        "qwen3",
        {"rope_scaling": YARN | {"beta_fast": 2, "beta_slow": 0.1, "truncate": False}},
    ),
    "yarn's two scales": ("qwen2", {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 0.4}}),
    "yarn's own gain": ("smollm3", {"rope_scaling": YARN | {"attention_factor": 0.8}}),
    "mistral's window": ("mistral", {"sliding_window": 6}),
    "mistral's listed layers": ("mistral", {"sliding_window": 6, "layer_types": GEMMA["layer_types"]}),
    "qwen's later layers": ("qwen2", SLIDING | {"max_window_layers": 1}),
    "a window that no layer uses": ("qwen3", SLIDING | {"max_window_layers": 2}),
    "smollm3's window": ("smollm3", SLIDING | {"no_rope_layers": [0, 1]}),
    "gemma's older spelling": (
        "gemma3",
        {
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            "rope_theta": 900.0,
            "rope_local_base_freq": 30.0,
        }
        | {"sliding_window_pattern": 2, "rope_parameters": DROP, "layer_types": DROP},
    ),
    "granite with no positions": ("granite 4", {"position_embedding_type": "nope"}),
    "partial rotary": ("phi3", PHI4),
    "longrope": ("phi3", PHI4 | {"rope_scaling": LONGROPE, "sliding_window": None}),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_matches_transformers(our_pass, tmp_path, setting):
    kind, changes = SETTINGS[setting]
    random_model(kind).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text()) | changes
    (tmp_path / "config.json").write_text(
        json.dumps({key: value for key, value in config.items() if value is not DROP})
    )
    model = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float64)
    sequences = random_sequences(101, 20, 21)  # on both sides of LongRoPE's switch
    assert worst_distance(our_pass(sequences), torch_pass(model, sequences)) < F32_TOLERANCE


def test_an_adapter_of_some_layers(our_pass, tmp_path):
    model = random_model("qwen3")
    model.save_pretrained(tmp_path)
    model = with_random_adapter(model, target_modules=r".*\.1\..*\.(k|down)_proj")
    model.save_pretrained(tmp_path / "adapter")
    sequences = random_sequences(9)
    assert worst_distance(our_pass(sequences), torch_pass(model.double(), sequences)) < F32_TOLERANCE


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_an_adapter_that_is_saved_with_the_embeddings(our_pass, tmp_path, kind):
    model = random_model(kind)
    model.save_pretrained(tmp_path)
    model = with_random_adapter(model)
    model.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    sequences = random_sequences(9)
    assert worst_distance(our_pass(sequences), torch_pass(model.double(), sequences)) < F32_TOLERANCE

    model.get_output_embeddings().weight.data[3, 1] += 1
    model.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    with pytest.raises(subprocess.CalledProcessError):
        our_pass(sequences)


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
