"""Small tokenizers in the style of Llama 2, Mistral, Phi, Gemma and Granite, against Transformers."""

import json
import random
from pathlib import Path

import pytest
import trl
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from tokenizers.normalizers import Prepend, Replace, Sequence
from tokenizers.pre_tokenizers import ByteLevel, Metaspace, Split
from transformers import AutoTokenizer

CORPUS = (
    Path(__file__).parents[2] / "examples/gpt2/lighthouse.txt"
).read_text() + "Café  日本語    ok\n" * 20
TEMPLATES = Path(trl.__file__).parent / "chat_templates"
ADDED = [
    *(AddedToken(text, special=True, normalized=False) for text in ("<unk>", "<s>", "</s>", "<end_of_turn>")),
    *(AddedToken(text, special=True, normalized=False, rstrip=True) for text in ("<|user|>", "<|end|>")),
    AddedToken("<|assistant|>", special=True, normalized=False, rstrip=True),
    AddedToken("<l>", normalized=False, lstrip=True),
    AddedToken("<n>", normalized=True, lstrip=True, rstrip=True),
    AddedToken("sea fog", normalized=True),
    *(AddedToken(text, normalized=False) for text in ("\n\n", "\n\n\n", "▁▁▁")),
]
PARTS = [token.content for token in ADDED] + [
    *" \n\t▁\u3000\x1cé日本😀'/",
    "  ",
    "<0x41>",
    "1234",
    "'LL",
    "aB",
]
PARTS += [" ", " ", "the", " lamp", "keeper", "Café", "<"]
MARKS_SPACES = Replace(" ", "▁")
PREPENDS = Sequence([Prepend("▁"), MARKS_SPACES])
LLAMA = {"tokenizer_class": "LlamaTokenizer"}
GEMMA = {"tokenizer_class": "GemmaTokenizer", "pad_token": "<unk>", "mask_token": "<unk>"}

# The model's type, the normalizer, the pre-tokenizer and the settings.
FORMS = {
    "llama2": ("llama", PREPENDS, None, LLAMA),
    "legacy": ("llama", PREPENDS, None, LLAMA | {"legacy": True}),
    "no prefix": ("llama", PREPENDS, None, LLAMA | {"add_prefix_space": False}),
    "no class": ("llama", PREPENDS, None, {}),
    "phi3": ("phi3", PREPENDS, None, LLAMA),
    "mistral": ("mistral", None, Metaspace(prepend_scheme="first", split=False), LLAMA | {"legacy": True}),
    "always, split": ("mistral", None, Metaspace(prepend_scheme="always", split=True), LLAMA),
    "never": ("mistral", None, Metaspace(prepend_scheme="never", split=False), LLAMA),
    "gemma3": ("gemma3_text", MARKS_SPACES, Split(" ", "merged_with_previous"), GEMMA),
}
O200K_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def trained(pieces, **options):
    """A vocabulary and its merges, which may span words."""
    core = Tokenizer(models.BPE())
    core.train_from_iterator(pieces, trainers.BpeTrainer(vocab_size=600, show_progress=False, **options))
    model = json.loads(core.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def save(core, folder, model_type, settings):
    core.add_tokens(ADDED)
    core.post_processor = processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", core.token_to_id("<s>"))]
    )
    core.save(str(folder / "tokenizer.json"))
    roles = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(roles | settings))
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "hidden_size": 8}
    sizes |= {"intermediate_size": 8, "vocab_size": 1000, "max_position_embeddings": 4096, "pad_token_id": 0}
    (folder / "config.json").write_text(json.dumps({"model_type": model_type, **sizes}))


def save_form(name, folder):
    model_type, normalizer, splitter, settings = FORMS[name]
    vocabulary, merges = trained(CORPUS.replace(" ", "▁").splitlines())
    for byte in range(256):
        vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
    core = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    core.normalizer, core.pre_tokenizer = normalizer, splitter
    core.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    save(core, folder, model_type, settings)


def check_documents(finetune, folder):
    rng = random.Random(0)
    texts = ["".join(rng.choices(PARTS, k=rng.randint(1, 9))) for _ in range(2000)]
    texts += [CORPUS, *(unit * 20_001 for unit in ("e", " ", "日本", "A"))]
    (folder / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    finetune("tokenize", "--model", folder, "--data", folder / "a.jsonl", "-o", folder / "a.bin")
    ours = memoryview((folder / "a.bin").read_bytes()[1024:]).cast("H").tolist()
    peer = AutoTokenizer.from_pretrained(folder)
    start = 0
    for text, ids in zip(texts, peer(texts).input_ids, strict=True):
        assert ids[0] == peer.bos_token_id
        assert ours[start : start + len(ids)] == ids, ascii(text[:200])
        start += len(ids) + 1  # the end token parts them
    assert start == len(ours) + 1


@pytest.mark.parametrize("name", FORMS)
def test_tokenizers_that_fall_back_to_bytes(finetune, tmp_path, name):
    save_form(name, tmp_path)
    check_documents(finetune, tmp_path)


@pytest.mark.parametrize("has_split", [False, True], ids=["gpt2", "phi4"])
def test_byte_level_tokenizers_with_a_begin_token(finetune, tmp_path, has_split):
    spelled = ByteLevel(add_prefix_space=False, use_regex=False)
    lines = [spelled.pre_tokenize_str(line)[0][0] for line in CORPUS.splitlines(keepends=True)]
    core = Tokenizer(models.BPE(*trained(lines, initial_alphabet=ByteLevel.alphabet())))
    split = pre_tokenizers.Sequence([Split(Regex(O200K_PATTERN), "removed", invert=True), spelled])
    core.pre_tokenizer = split if has_split else ByteLevel(add_prefix_space=False)
    save(core, tmp_path, "phi3" if has_split else "gpt2", {"tokenizer_class": "GPT2Tokenizer"})
    check_documents(finetune, tmp_path)


@pytest.mark.parametrize(
    ("form", "template", "end"),
    [
        ("llama2", "mistral_7b_v0_3", "</s>"),
        ("legacy", "gemma3", "<end_of_turn>"),
        ("no class", "phi3", "<|end|>"),
    ],
)
def test_chats_and_their_decoding(finetune, tmp_path, form, template, end):
    save_form(form, tmp_path)
    (tmp_path / "chat_template.jinja").write_text((TEMPLATES / f"{template}.jinja").read_text())
    texts = ["Is the lamp lit?", "Since dusk.", "日本😀?", "Café"]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": messages}))
    shown = json.loads(finetune("show", "--model", tmp_path, "--data", tmp_path / "a.jsonl", "--json").stdout)
    peer = AutoTokenizer.from_pretrained(tmp_path)
    assert shown["tokens"] == peer.apply_chat_template(messages)["input_ids"]
    assert shown["text"].replace("⟦", "").replace("⟧", "") == peer.decode(shown["tokens"])
    answers = [part.partition("⟧")[0].lstrip() for part in shown["text"].split("⟦")[1:]]
    assert answers == [text + end for text in texts[1::2]]
