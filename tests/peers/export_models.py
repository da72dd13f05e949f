"""Small random models with tokenizers, as `export` needs them."""

import json
from functools import cache

from small_models import random_model, with_random_adapter
from test_byte_fallback import CORPUS, FORMS, trained
from tokenizers import AddedToken, Regex, Tokenizer, models, pre_tokenizers, processors
from tokenizers.pre_tokenizers import ByteLevel, Split

SIZE = 900  # more than any of the tokenizers has
CHATML = (
    "{% for m in messages %}<|user|>{{ m.role }}\n{{ m.content }}<stop>\n{% endfor %}"
    "{% if add_generation_prompt %}<|user|>assistant\n{% endif %}"
)


def save_tokenizer(core, folder, settings, rstrip):
    core.add_special_tokens(
        ["<unk>", "<s>", "<|endoftext|>"] if core.model.byte_fallback else ["<unk>", "<s>"]
    )
    turns = ["</s>", "<stop>", "<|user|>", "<|assistant|>", "<|end|>", "[INST]", "[/INST]"]
    core.add_special_tokens([AddedToken(text, normalized=False, rstrip=rstrip) for text in turns])
    core.post_processor = processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", core.token_to_id("<s>"))]
    )
    core.save(str(folder / "tokenizer.json"))
    roles = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(roles | settings))


@cache
def byte_level_merges():
    spelled = ByteLevel(add_prefix_space=False, use_regex=False)
    lines = CORPUS.splitlines(keepends=True) + ["1234", "I'LL", "/\n", "tR"] * 50  # where the patterns differ
    return trained(
        [spelled.pre_tokenize_str(line)[0][0] for line in lines], initial_alphabet=ByteLevel.alphabet()
    )


def add_words(folder, pattern=None, ignore_merges=False, rstrip=False):
    """BPE on bytes. One word has a token that no merge gives."""
    vocabulary, merges = byte_level_merges()
    core = Tokenizer(
        models.BPE(vocabulary | {"ĠGannetRock": len(vocabulary)}, merges, ignore_merges=ignore_merges)
    )
    steps = [Split(Regex(pattern), "isolated")] if pattern else []
    core.pre_tokenizer = pre_tokenizers.Sequence(
        [*steps, ByteLevel(add_prefix_space=False, use_regex=not pattern)]
    )
    save_tokenizer(core, folder, {"tokenizer_class": "PreTrainedTokenizerFast"}, rstrip)


def add_pieces(folder, form, rstrip=False, has_every_merge=True):
    """As Transformers converts a SentencePiece model: with a merge for every way to cut a token in two."""
    _, normalizer, splitter, settings = FORMS[form]
    vocabulary, merges = trained(CORPUS.replace(" ", "▁").splitlines())
    if has_every_merge:
        cuts = (
            (token[:at], token[at:])
            for token in sorted(vocabulary, key=vocabulary.get)
            for at in range(len(token))
        )
        merges = [cut for cut in cuts if all(half in vocabulary for half in cut)]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    core = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    core.normalizer, core.pre_tokenizer = normalizer, splitter
    if form == "gemma3":
        core.add_tokens([AddedToken(text, normalized=False) for text in ("\n", "\n\n", "▁▁")])
    save_tokenizer(core, folder, settings, rstrip)


def save_model(folder, kind, has_adapter=False, **changes):
    """The adapter goes in folder/adapter. Where the head is the embedding, it trains two of its rows too."""
    model = random_model(kind, vocab_size=SIZE, **changes)
    model.save_pretrained(folder)
    add_words(folder)
    if has_adapter:
        rows = {"trainable_token_indices": [3, 7]} if model.config.tie_word_embeddings else {}
        with_random_adapter(model, **rows).save_pretrained(folder / "adapter")
