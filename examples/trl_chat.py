"""From a model on the hub and a file of chats to a saved adapter, through TRL, with xdna-gemm underneath."""

import argparse
import json
from pathlib import Path

import xdna_gemm.torch
from datasets import Dataset
from peft import LoraConfig
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or a folder"
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(__file__).parent / "chat/keeper.jsonl",
        help="JSON Lines of messages",
    )
    parser.add_argument("--steps", type=int, default=30, help="optimiser steps")
    parser.add_argument("--manifest", type=Path, help="a built manifest, for the NPU")
    parser.add_argument("--out", default="finetuned", help="a folder for the adapter")
    options = parser.parse_args()

    lines = options.data.read_text(encoding="utf-8-sig").split("\n")
    chats = [json.loads(line)["messages"] for line in lines if line.strip()]
    trainer = SFTTrainer(
        options.model,
        SFTConfig(
            options.out,
            max_steps=options.steps,
            per_device_train_batch_size=4,
            learning_rate=5e-4,
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            save_strategy="no",
            report_to="none",
        ),
        # In this form TRL scores only the last answer.
        train_dataset=Dataset.from_list([{"prompt": chat[:-1], "completion": chat[-1:]} for chat in chats]),
        peft_config=LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM"),
    )
    model = trainer.model
    assert model is not None
    xdna_gemm.torch.convert(model, manifest=options.manifest, npu_share="auto")
    trainer.train()
    trainer.save_model()

    with xdna_gemm.torch.report(model) as step:
        trainer.training_step(model, next(iter(trainer.get_train_dataloader())))
    print(step)


if __name__ == "__main__":
    main()
