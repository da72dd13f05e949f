"""Fine-tunes a Hugging Face language model with LoRA, with its linear layers on xdna-gemm."""

import argparse
from pathlib import Path

import torch
import xdna_gemm.torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or a folder"
    )
    parser.add_argument(
        "--data", type=Path, default=Path(__file__).parent / "gpt2/lighthouse.txt", help="UTF-8 text"
    )
    parser.add_argument("--steps", type=int, default=20, help="optimiser steps")
    parser.add_argument("--context", type=int, default=128, help="tokens in a step")
    parser.add_argument("--backend", help="cpu, exact, sim, xrt or auto")
    parser.add_argument("--manifest", type=Path, help="a built manifest, for the NPU")
    parser.add_argument("--out", type=Path, help="a folder for the adapter, and the manifest of its shapes")
    options = parser.parse_args()

    torch.manual_seed(0)
    text = options.data.read_text(encoding="utf-8-sig")
    tokens = torch.tensor(AutoTokenizer.from_pretrained(options.model).encode(text))
    if not 2 <= options.context <= len(tokens) // 2:
        parser.error(f"{options.data} has {len(tokens)} tokens: --context must be from 2 to half of that")
    held_out, *batches = tokens.unfold(0, options.context, options.context)[:, None]

    base = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model = get_peft_model(base, LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))
    xdna_gemm.torch.convert(model, thin_layers=False, backend=options.backend, manifest=options.manifest)
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=5e-4)

    def loss_of(batch: torch.Tensor) -> torch.Tensor:
        loss: torch.Tensor = model(batch, labels=batch, use_cache=False).loss
        return loss

    @torch.no_grad()
    def report(when: str) -> None:
        print(f"{when}: loss {loss_of(batches[0]):.3f} on the first batch, {loss_of(held_out):.3f} held out")

    report("before")
    for step in range(options.steps):
        loss = loss_of(batches[step % len(batches)])
        torch.autograd.backward(loss)
        optimiser.step()
        optimiser.zero_grad()
        print(f"step {step + 1}: loss {loss.item():.3f}", flush=True)
    report("after")

    if options.out:
        model.save_pretrained(str(options.out))
        with xdna_gemm.torch.record_shapes(model) as recording:
            torch.autograd.backward(loss_of(batches[0]))
        recording.write_manifest(options.out)


if __name__ == "__main__":
    main()
