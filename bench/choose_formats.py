"""Compares two ways to choose the layers that bfp16 should spare, on text that neither has seen.

One is rank_layers. The other spares at least as much work, taking first the layers whose own products
measure_divergence finds worst.
"""

import argparse
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from xdna_gemm import Design
from xdna_gemm.torch import Ranking, convert, measure_divergence, rank_layers

TEXT = Path(__file__).parents[1] / "examples/gpt2/lighthouse.txt"
BFP16 = Design(format="bfp16")


def work_of(layers: Iterable[str], ranking: Ranking) -> float:
    return sum(ranking.layers[name].work for name in layers)


def first_with(work: float, layers: list[str], ranking: Ranking) -> list[str]:
    before = itertools.accumulate((ranking.layers[name].work for name in layers), initial=0.0)
    return [name for name, spared in zip(layers, before, strict=False) if spared < work - 1e-9]


def results(model: Any, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    result = model(tokens, labels=tokens)
    gradients = torch.autograd.grad(result.loss, list(model.parameters()))
    return result.logits.detach(), torch.cat([each.flatten() for each in gradients])


def distance(ours: torch.Tensor, expected: torch.Tensor) -> float:
    return float(((ours - expected).square().sum() / expected.square().sum()).sqrt())


def mean_kl(logits: torch.Tensor, expected: torch.Tensor) -> float:
    ours, theirs = logits.double().log_softmax(-1), expected.double().log_softmax(-1)
    return float((theirs.exp() * (theirs - ours)).sum(-1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--data", type=Path, default=TEXT, help="its start is ranked, and its end held out")
    parser.add_argument("--context", type=int, default=64)
    parser.add_argument("--held-out", type=int, default=4, help="sequences")
    parser.add_argument("--fractions", type=float, nargs="+", default=[0.75, 0.5], help="of bfp16's error")
    parser.add_argument("--draw", type=Path, help="an SVG file for the ranking")
    options = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    text = tokenizer(options.data.read_text(), return_tensors="pt").input_ids[0]
    if len(text) < (1 + options.held_out) * options.context:
        parser.error(f"{options.data} has only {len(text)} tokens: the held-out ones would have been seen")
    seen = text[None, : options.context]
    unseen = text[-options.held_out * options.context :].view(options.held_out, -1)
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    expected_logits, expected_gradients = results(model, unseen)

    convert(model, design=BFP16)
    with measure_divergence(model) as divergence:
        results(model, seen)
    errors = divergence.errors
    worst_first = sorted(errors, key=lambda product: -errors[product]["bfp16"])
    by_product = list(dict.fromkeys(layer for layer, _ in worst_first))
    ranking = rank_layers(model, lambda: model(seen, labels=seen))
    print(ranking, flush=True)
    if options.draw:
        ranking.draw(options.draw)

    choices: dict[str, dict[str, str]] = {"none": {}}
    for option, error in zip(("output_error", "gradient_error"), ranking.errors["bfp16"], strict=True):
        for limit in (round(fraction * error, 3) for fraction in options.fractions):
            choices[f"`{option}={limit}`"] = formats = ranking.formats(**{option: limit})
            peer = first_with(work_of(formats, ranking), by_product, ranking)
            choices[f"as much as `{option}={limit}`, by worst product"] = dict.fromkeys(peer, "bf16")
    choices["all"] = dict.fromkeys(ranking.layers, "bf16")

    print("\n| Spared | Layers | Work | Logits | KL, nats | Gradients |\n|---|---:|---:|---:|---:|---:|")
    for name, formats in choices.items():
        logits, gradients = results(convert(model, design=BFP16, formats=formats), unseen)
        print(
            f"| {name} | {len(formats)} | {work_of(formats, ranking):.1%} "
            f"| {distance(logits, expected_logits):.4f} | {mean_kl(logits, expected_logits):.5f} "
            f"| {distance(gradients, expected_gradients):.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
