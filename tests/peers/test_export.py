"""Exported files in llama.cpp: its logits against ours, and its tokens against Transformers'."""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from export_models import CHATML, SIZE, add_pieces, add_words, save_model
from safetensors.numpy import load_file, save_file
from small_models import LLAMA3_ROPE
from test_byte_fallback import O200K_PATTERN, TEMPLATES
from tokenizers import Tokenizer
from transformers import AutoTokenizer

# A logit has passed through 30 sums of at most 101 terms, whose errors add as a random walk.
F32_TOLERANCE = 4 * math.sqrt(30 * 101) * 2**-24
# llama.cpp looks GELU up in a table of f16, which rounds its input and its output, in each of six layers.
GELU_TOLERANCE = 4 * math.sqrt(2 * 6) * 2**-11

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 25, "rope_theta": 100.0}
LINEAR = {"rope_type": "linear", "factor": 3.0, "rope_theta": 50.0}
LONGROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0, 1.5],
    "long_factor": [2.0, 7.0],
    "rope_theta": 30.0,
}
PHI4 = {"max_position_embeddings": 1024, "original_max_position_embeddings": 256, "sliding_window": None}
GEMMA = {"num_hidden_layers": 6, "layer_types": ["sliding_attention"] * 5 + ["full_attention"]}
GEMMA_ROPES = {"full_attention": LINEAR, "sliding_attention": {"rope_type": "default", "rope_theta": 1e4}}
# The kind, changes to it, and the context that the file should give.
MODELS = {
    "gpt2": ("gpt2", {}, 101),
    "llama": ("llama", {}, 101),
    "llama 3": ("llama 3", {}, 101),
    "yarn": ("llama", {"rope_parameters": YARN}, 101),
    "longrope": (
        "llama",
        {
            "head_dim": 4,
            "attention_bias": False,
            "max_position_embeddings": 1024,
            "rope_parameters": LONGROPE | {"original_max_position_embeddings": 256},
        },
        256,
    ),
    "mistral": ("mistral", {"sliding_window": 40}, 40),
    "qwen2": ("qwen2", {}, 101),
    "qwen3": ("qwen3", {"rope_parameters": LINEAR}, 101),
    "gemma3": ("gemma3", GEMMA | {"rope_parameters": GEMMA_ROPES}, 101),
    "granite": ("granite", {"rope_parameters": LINEAR}, 101),
    "granite 4": ("granite 4", {}, 101),
    "granite 4 without positions": ("granite 4", {"position_embedding_type": "nope"}, 101),
    "smollm3": ("smollm3", {"num_hidden_layers": 5, "no_rope_layer_interval": 4}, 101),
    "phi3": ("phi3", {}, 13),
    "phi4": ("phi3", PHI4 | {"rope_parameters": LONGROPE | {"partial_rotary_factor": 0.75}}, 256),
}


@pytest.fixture(scope="session")
def llama_pass(tmp_path_factory):
    """Runs llama_pass.c, with the llama.cpp that is installed beside this Python."""
    program, prefix = tmp_path_factory.mktemp("llama") / "llama-pass", Path(sys.prefix)
    libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib,--allow-shlib-undefined", "-lllama", "-lggml"]
    subprocess.check_call(
        ["cc", Path(__file__).with_name("llama_pass.c"), f"-I{prefix}/include", *libraries, "-o", program]
    )
    return lambda *arguments: subprocess.check_output([program, *map(str, arguments)])


@pytest.fixture
def export(finetune, tmp_path):
    def run(*options, model=tmp_path, check=True):
        result = finetune(
            "export", "--model", model, "--out", tmp_path / "a.gguf", "--json", *options, check=check
        )
        return json.loads(result.stdout) if check else result

    return run


@pytest.fixture
def logit_distance(build_folder, llama_pass, tmp_path):
    def measure(length):
        tokens = torch.randint(SIZE, (length + 1,)).tolist()
        words = " ".join(map(str, tokens))
        subprocess.check_output([build_folder / "tests/bin/model-pass", tmp_path, "f32", words])
        ours = np.load(tmp_path / "logits.npy")[:, :SIZE]
        theirs = np.frombuffer(llama_pass(tmp_path / "a.gguf", "logits", *tokens[:-1]), np.float32)
        return np.linalg.norm(theirs.reshape(ours.shape) - ours) / np.linalg.norm(ours)

    return measure


@pytest.mark.parametrize("name", MODELS)
def test_llama_cpp_gives_our_logits(export, logit_distance, tmp_path, name):
    kind, changes, context = MODELS[name]
    save_model(tmp_path, kind, has_adapter=True, **changes)
    assert export("--adapter", tmp_path / "adapter", "--dtype", "f32")["context"] == context
    assert logit_distance(min(context, 101)) < (
        GELU_TOLERANCE if kind in ("gpt2", "gemma3") else F32_TOLERANCE
    )


@pytest.mark.parametrize(("dtype", "unit"), [("f16", 2**-11), ("q8_0", 1 / 254)])
def test_rounded_files_give_our_logits(export, logit_distance, tmp_path, dtype, unit):
    save_model(tmp_path, "llama", hidden_size=32)
    export("--dtype", dtype)
    assert logit_distance(30) < 4 * math.sqrt(2 * 15) * unit  # both operands of 15 products are rounded


def test_granites_large_activations_stay_within_f16(export, logit_distance, tmp_path):
    save_model(tmp_path, "granite 4")
    weights = load_file(tmp_path / "model.safetensors")
    weights["model.layers.0.shared_mlp.input_linear.weight"][14:] *= 2**14  # the half that is not the gate
    save_file(weights, tmp_path / "model.safetensors")
    export()
    assert logit_distance(100) < 4 * math.sqrt(2 * 15) * 2**-11


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("qwen3", {"rope_parameters": YARN}, "rope_scaling"),
        ("granite", {"rope_parameters": LLAMA3_ROPE}, "rope_scaling"),
        ("qwen3", {"attention_bias": True}, "attention_bias"),
        ("qwen2", {"head_dim": 10}, "head_dim"),
        ("gemma3", {"layer_types": ["full_attention"] * 2}, "layer_types"),
        ("gemma3", GEMMA | {"rope_parameters": GEMMA_ROPES | {"sliding_attention": LINEAR}}, "rope_theta"),
        ("smollm3", {}, "no_rope_layers"),
    ],
)
def test_what_llama_cpp_would_compute_differently_is_refused(export, tmp_path, kind, changes, cause):
    save_model(tmp_path, kind, **changes)
    result = export(check=False)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN_PATTERN = O200K_PATTERN.replace("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "").replace("{1,3}", "")
TEXTS = [
    "The keeper's lamp,  lit at 1234 o'clock.\n\n\tI'LL",
    "Café 日本語😀    ok/\n GannetRock",
    "a keeper,   2 lamps",
]
# What saves the tokenizer, its options, and the chat template.
TOKENIZERS = {
    "gpt2": (add_words, {}, CHATML),
    "granite": (add_words, {"pattern": LLAMA3_PATTERN}, CHATML),
    "llama 3": (add_words, {"pattern": LLAMA3_PATTERN, "ignore_merges": True}, "<s>" + CHATML),
    "qwen": (add_words, {"pattern": LLAMA3_PATTERN.replace("{1,3}", "")}, CHATML),
    "tekken": (add_words, {"pattern": TEKKEN_PATTERN, "ignore_merges": True}, CHATML),
    "phi4": (add_words, {"pattern": O200K_PATTERN}, CHATML),
    "mistral": (add_pieces, {"form": "mistral"}, (TEMPLATES / "mistral_7b_v0_3.jinja").read_text()),
    "llama 2": (add_pieces, {"form": "legacy"}, "<s>" + CHATML),
    "gemma": (add_pieces, {"form": "gemma3"}, "<s>" + CHATML),
    "phi3": (add_pieces, {"form": "phi3", "rstrip": True}, (TEMPLATES / "phi3.jinja").read_text()),
}


def check_tokens(llama_pass, file, folder, core=None):
    """Returns llama.cpp's end tokens."""
    peer = AutoTokenizer.from_pretrained(folder)
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(TEXTS)]
    text = peer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    # llama.cpp takes a template's begin token off, and must add it again itself.
    tokens, ends = llama_pass(file, "tokens", text.removeprefix("<s>")).splitlines()
    assert (
        list(map(int, tokens.split()))
        == (core or peer.backend_tokenizer).encode(text, add_special_tokens=False).ids
    )
    return set(peer.convert_ids_to_tokens(list(map(int, ends.split()))))


@pytest.mark.parametrize("name", TOKENIZERS)
def test_llama_cpp_gives_a_chat_the_same_tokens(export, llama_pass, tmp_path, name):
    add_tokenizer, options, template = TOKENIZERS[name]
    save_model(tmp_path, {"mistral": "mistral", "phi3": "phi3"}.get(name, "llama"))
    add_tokenizer(tmp_path, **options)
    (tmp_path / "chat_template.jinja").write_text(template)
    export()
    check_tokens(llama_pass, tmp_path / "a.gguf", tmp_path)


def test_llama_cpp_stops_at_every_end_token(export, llama_pass, tmp_path):
    save_model(tmp_path, "llama", has_adapter=True)
    peer = AutoTokenizer.from_pretrained(tmp_path)
    (tmp_path / "chat_template.jinja").write_text(CHATML)
    for folder, ends in ((tmp_path, ["<unk>", "a"]), (tmp_path / "adapter", ["b"])):
        (folder / "generation_config.json").write_text(
            json.dumps({"eos_token_id": peer.convert_tokens_to_ids(ends)})
        )
    export("--adapter", tmp_path / "adapter")
    assert check_tokens(llama_pass, tmp_path / "a.gguf", tmp_path) >= {"</s>", "<stop>", "<unk>", "a", "b"}


def test_smollm(export, llama_pass, smollm_folder, tmp_path):
    export(model=smollm_folder)
    core = Tokenizer.from_file(
        str(smollm_folder / "tokenizer.json")
    )  # Transformers 5 does not split its digits
    assert "<|im_end|>" in check_tokens(llama_pass, tmp_path / "a.gguf", smollm_folder, core)
    system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    assert f'\nSYSTEM """{system}"""\n' in (tmp_path / "Modelfile").read_text()


@pytest.mark.parametrize(
    ("add_tokenizer", "options", "cause"),
    [
        (add_words, {"ignore_merges": True}, "ignore_merges"),
        (add_pieces, {"form": "llama2"}, "only some parts"),
        (add_pieces, {"form": "no class", "has_every_merge": False}, "no merge"),
        (add_words, {"rstrip": True}, "rstrip"),
    ],
)
def test_a_tokenizer_that_llama_cpp_cannot_follow_is_refused(export, tmp_path, add_tokenizer, options, cause):
    save_model(tmp_path, "llama")
    add_tokenizer(tmp_path, **options)
    (tmp_path / "chat_template.jinja").write_text("Chat: " + CHATML)
    result = export(check=False)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
