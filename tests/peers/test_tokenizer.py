"""The tokenizer against Hugging Face's and llm.c's, on GPT-2's real vocabulary."""

import hashlib
import json
import random
import shutil
import unicodedata

import numpy as np
import pytest
from transformers import AutoTokenizer

HEADER_BYTES = 1024
SPACES = (
    "\t\n\v\f\r \x1c\x1f\x85\xa0\u1680\u180e\u2000\u2007\u200a\u200b"
    "\u2028\u2029\u202f\u205f\u2060\u3000\ufeff"
)
SAMPLES = [
    "Crème brûlée, Straße, İstanbul, Việt Nam, and e\u0301 with a combining accent",
    "日本語のテキスト、简体中文。한국어 ภาษาไทย हिन्दी العربية ١٢٣ ½ Ⅷ",
    "😀 👩‍👩‍👧‍👦 🇳🇴 👍🏽 ❤️ 1️⃣",
    "def f(x):\r\n\treturn {'s': x**2}  # it's\n\n\n        y = 0x1F + 1e-9;\0",
    "I'm, you're, we'VE, they'll, 'd, ''s, \u2019s",
    "<|endoftext|>a <|endoftext|> b  <|endoftext|><|endoftext|>\n\n<|endoftext|",
    "",
    *(f"{a}{b}x{a}{b} !{a}{b}'s{a}{b}" for a in SPACES for b in SPACES),
]


@pytest.fixture
def tokenize(finetune, tmp_path):
    def run(model, data, *options):
        result = finetune("tokenize", "--model", model, "--data", data, *options, "-o", tmp_path / "out.bin")
        assert result.returncode == 0, result.stderr
        return np.fromfile(tmp_path / "out.bin", dtype="<u2", offset=HEADER_BYTES)

    return run


@pytest.fixture
def compare(tokenize, tmp_path):
    def run(model, documents):
        data = tmp_path / "data.jsonl"
        data.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
        ours = tokenize(model, data).tolist()
        peer = AutoTokenizer.from_pretrained(model)
        start = 0
        for text, ids in zip(documents, peer(documents, add_special_tokens=False).input_ids, strict=True):
            assert ours[start : start + 1 + len(ids)] == [peer.eos_token_id, *ids], ascii(text[:200])
            start += 1 + len(ids)
        assert start == len(ours)

    return run


def test_tiny_shakespeare_has_the_tokens_of_llm_c(tokenize, gpt2_folder, reference_data):
    tokens = tokenize(gpt2_folder, reference_data / "text" / "tinyshakespeare.txt", "--split-blank-lines")
    assert len(tokens) == 338_028
    assert (
        hashlib.sha256(tokens).hexdigest()
        == "a83aac7c65f0c35b03f1c0c756cc2ab866cccd3091f2d0749905d833548acaae"
    )


def test_accents_cjk_emoji_code_and_white_space(compare, gpt2_folder):
    compare(gpt2_folder, SAMPLES)


def test_random_unicode(compare, gpt2_folder):
    # Characters that are newer than either side's Unicode tables are not letters to it, so keep to Python's.
    assigned = [c for c in map(chr, range(0x20000)) if unicodedata.category(c) not in ("Cn", "Cs", "Co")]
    pools = [assigned, assigned[:128], SPACES, ["'s", "'ll", "'", " ", " the", "ing", "00", "<|endoftext|>"]]
    rng = random.Random(0)
    compare(gpt2_folder, ["".join(rng.choice(rng.choice(pools)) for _ in range(40)) for _ in range(3000)])


def test_long_words(compare, gpt2_folder):
    compare(gpt2_folder, [unit * 50_001 + "x" for unit in ("a", " ", "\n", "0", "=", "語", "ab")])


def test_vocab_and_merges_alone(compare, gpt2_folder, tmp_path):
    for name in ("config.json", "vocab.json", "merges.txt"):
        shutil.copy(gpt2_folder / name, tmp_path)
    compare(tmp_path, SAMPLES)


def test_tokenizer_that_transformers_saved_with_added_tokens(compare, gpt2_folder, tmp_path):
    peer = AutoTokenizer.from_pretrained(gpt2_folder)
    peer.add_special_tokens({"pad_token": "<pad>"})
    peer.add_tokens(["New York", "New Yorker", "x<p", "brûlée"])
    peer.save_pretrained(tmp_path / "saved")
    compare(tmp_path / "saved", [*SAMPLES, "A New Yorker in New York <pad> x<pad> x<p"])


ADDED = {"added_tokens.json": {"<a>": 50257, "New York": 50258}}
SPECIAL = {"content": "<a>", "special": True, "normalized": False}
SETTINGS = {
    "added_tokens.json": ADDED,
    "a new pad_token": {"tokenizer_config.json": {"pad_token": "<pad>"}},
    "a word as pad_token": {"tokenizer_config.json": {"pad_token": "York"}},
    "other roles": {"tokenizer_config.json": {"pad_token": "<pad>", "sep_token": "<b>", "mask_token": "<a>"}},
    "additional_special_tokens": {
        "tokenizer_config.json": {"additional_special_tokens": ["<b>", "ork", "<a>"]}
    },
    "extra_special_tokens": {
        "tokenizer_config.json": {"extra_special_tokens": ["<b>"], "pad_token": "<pad>"}
    },
    "a role of its own": {"tokenizer_config.json": {"image_token": "York"}},
    "the map": {
        "special_tokens_map.json": {"pad_token": {"content": "<pad>"}, "additional_special_tokens": ["<b>"]}
    },
    "the map over the config": {
        "special_tokens_map.json": {"pad_token": "<pad>"},
        "tokenizer_config.json": {"pad_token": "<b>"},
    },
    "a list over the older files": {
        **ADDED,
        "special_tokens_map.json": {"pad_token": "<pad>"},
        "tokenizer_config.json": {"added_tokens_decoder": {"50257": SPECIAL}},
    },
    "split_special_tokens": {
        **ADDED,
        "tokenizer_config.json": {"split_special_tokens": True, "pad_token": "<a>"},
    },
}


def write_tokenizer(folder, gpt2_folder, files, settings):
    for name in ("config.json", *files):
        shutil.copy(gpt2_folder / name, folder)
    for name, fields in settings.items():
        (folder / name).write_text(json.dumps(fields))


@pytest.mark.parametrize("files", [["tokenizer.json"], ["vocab.json", "merges.txt"]], ids=["new", "old"])
@pytest.mark.parametrize("name", SETTINGS)
def test_tokens_that_settings_add(compare, gpt2_folder, tmp_path, files, name):
    write_tokenizer(tmp_path, gpt2_folder, files, SETTINGS[name])
    compare(tmp_path, ["<a> New York<b><pad> Yorkshire at work<|endoftext|> <a><a>"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"added_tokens.json": {"<a>": 50300}}, "<a> the number 50300"),
        ({"tokenizer_config.json": {"image_token": "<image>"}}, "image_token"),
    ],
)
def test_settings_that_we_cannot_follow_are_named(finetune, gpt2_folder, tmp_path, settings, cause):
    write_tokenizer(tmp_path, gpt2_folder, ["tokenizer.json"], settings)
    (tmp_path / "data").write_text("x")
    result = finetune(
        "tokenize", "--model", tmp_path, "--data", tmp_path / "data", "-o", tmp_path / "o", check=False
    )
    assert result.returncode == 2
    assert cause in result.stderr
