"""xdna_gemm.torch on Transformers' models, with the Trainer and PEFT."""

import copy
import math

import pytest
import torch
from peft import LoraConfig, get_peft_model
from rounded_torch import round_gemm_inputs
from transformers import (
    AutoTokenizer,
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
    Trainer,
    TrainingArguments,
)
from xdna_gemm import Design
from xdna_gemm.torch import convert, converted_layers, record_shapes, report

TOKENS = torch.arange(12).view(2, 6)
F32 = Design(format="f32")


def tiny_llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=13, **sizes))


def tiny_gpt2():
    torch.manual_seed(0)
    return GPT2LMHeadModel(
        GPT2Config(n_layer=1, n_head=2, n_embd=16, vocab_size=13, bos_token_id=0, eos_token_id=0)
    )


def with_lora(model):
    torch.manual_seed(1)
    # The random adapters are scaled to the weights' size. Larger ones saturate attention, which magnifies
    # rounding errors hundreds of times.
    config = LoraConfig(r=2, lora_alpha=0.5, target_modules="all-linear", init_lora_weights=False)
    return get_peft_model(model, config)


def loss_and_gradients(model, tokens=TOKENS):
    model.zero_grad()
    loss = model(tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    return loss.item(), {name: p.grad for name, p in model.named_parameters() if p.requires_grad}


def distance(ours, expected):
    return float((ours.detach() - expected.detach()).norm() / expected.detach().norm())


def test_gpt2_matches_a_model_with_rounded_gemm_inputs(gpt2_folder):
    tokens = torch.tensor(
        [AutoTokenizer.from_pretrained(gpt2_folder).encode("The keeper lit the lamp at dusk.")]
    )
    model = convert(GPT2LMHeadModel.from_pretrained(gpt2_folder))
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach())  # untied, to see its own dW
    seen = {}
    for name in converted_layers(model):
        layer = model.get_submodule(name)
        layer.register_forward_hook(lambda layer, x, y: seen.update({layer: (x[0].detach(), y.detach())}))
        layer.register_full_backward_hook(
            lambda layer, dx, dy: seen.update({layer: (*seen[layer], *dx, *dy)})
        )
    loss, _ = loss_and_gradients(model, tokens)
    assert len(seen) == 4 * 12 + 1

    # The order of an f32 sum tips a few values over to the other bf16, and all that follows them differs. So
    # each layer is checked on the very operands that it had, where only the sums' own errors remain.
    round_gemm_inputs(model)
    for layer, (x, y, dx, dy) in seen.items():
        expected_y = layer.forward(x.requires_grad_())
        expected = [expected_y, *torch.autograd.grad(expected_y, [x, layer.weight], dy)]
        tolerance = 4 * math.sqrt(max(layer.weight.shape)) * 2**-24
        assert max(map(distance, [y, dx, layer.weight.grad], expected)) < tolerance
    with torch.no_grad():
        assert loss == pytest.approx(model(tokens, labels=tokens).loss.item(), rel=2**-8)


@pytest.mark.parametrize("first", ["convert", "lora"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_lora_with_checkpointing_and_merging(first, reentrant):
    plain = with_lora(tiny_llama())
    model = (
        with_lora(convert(tiny_llama(), design=F32))
        if first == "convert"
        else convert(with_lora(tiny_llama()), design=F32, thin_layers=True)
    )
    assert len(converted_layers(model)) == 1 + 2 * 7 * (1 if first == "convert" else 3)
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    model.enable_input_require_grads()
    loss, gradients = loss_and_gradients(model.train())
    expected_loss, expected = loss_and_gradients(plain)
    # A gradient depends on 43 products forward and as many back, each with f32 sums of up to 24 terms. Their
    # errors follow a whole matrix's size, and not that of an element in which the terms cancel.
    tolerance = 2 * 43 * math.sqrt(24) * 2**-24
    assert loss == pytest.approx(expected_loss, rel=tolerance)
    assert gradients.keys() == expected.keys()
    assert max(distance(gradients[name], expected[name]) for name in expected) < tolerance
    # PEFT merges through `.data`, after the weights were packed.
    torch.testing.assert_close(model.merge_and_unload()(TOKENS).logits, plain(TOKENS).logits)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("make", "formats", "head_format"),
    [
        (tiny_gpt2, None, "bf16"),
        (lambda: with_lora(tiny_gpt2()), {"*c_fc.base_layer": "bfp16"}, "bf16"),
        (tiny_gpt2, {"lm_head": "bfp16"}, "bfp16"),
        (tiny_llama, None, "bfp16"),
    ],
)
def test_under_bfp16_only_gpt2s_head_is_in_bf16(make, formats, head_format):
    model = convert(make(), backend="exact", design=Design(format="bfp16"), formats=formats)
    # bf16 keeps the small term. Beside the 1, bfp16's shared exponent leaves it no bits.
    model.lm_head.weight.data[0] = torch.tensor([1, 2**-12] + [0] * 14)
    assert model.lm_head(torch.ones(16))[0] == {"bf16": 1 + 2**-12, "bfp16": 1}[head_format]
    with report(model) as step:
        model(TOKENS)
    assert step.shares["npu"] > 0.5


@pytest.mark.parametrize("autocast", [False, True])
def test_trainer_trains_and_saves(tmp_path, autocast):
    plain = tiny_gpt2()
    model = convert(copy.deepcopy(plain))
    options = {"max_steps": 8, "learning_rate": 0.01, "use_cpu": True, "bf16": autocast, "disable_tqdm": True}
    data = [{"input_ids": row, "labels": row} for row in TOKENS]
    with record_shapes(model) as recording:
        Trainer(model, TrainingArguments(tmp_path, **options), train_dataset=data).train()
    assert recording.shapes[13, 12, 16] == {"dW lm_head": 8}
    saved = GPT2LMHeadModel.from_pretrained(tmp_path / "checkpoint-8")
    torch.testing.assert_close(saved.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert loss_and_gradients(saved)[0] < loss_and_gradients(plain.eval())[0]
