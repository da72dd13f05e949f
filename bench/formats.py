"""Trains in bf16 and in bfp16 from several seeds, and scores each result in f32 on the same held-out text."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

HELD_OUT_CHARACTERS = 16_000
FORMATS = {
    "bf16": ["--format=bf16"],
    "bfp16, head in bf16": ["--format=bfp16", "--layer-format=lm_head=bf16"],
    "bfp16": ["--format=bfp16", "--layer-format=lm_head=bfp16"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `xdna-finetune train`.")
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="a text, whose end is held out")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    options, training_flags = parser.parse_known_args()

    def finetune(*arguments: str) -> bytes:
        return subprocess.check_output([options.build / "bin/xdna-finetune", *arguments, "--json"])

    text = options.data.read_text()
    print(f"| Seed | {' | '.join(options.formats)} |\n|---|{'---:|' * len(options.formats)}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.txt").write_text(text[:-HELD_OUT_CHARACTERS])
        Path(folder, "held-out.txt").write_text(text[-HELD_OUT_CHARACTERS:])
        base = f"--model={options.model}"
        train = [
            "train",
            base,
            f"--data={folder}/train.txt",
            f"--out={folder}/out",
            "--overwrite",
            "--validation-tokens=0",
            *training_flags,
        ]
        for seed in options.seeds:
            losses = []
            for name in options.formats:
                finetune(*train, f"--seed={seed}", *FORMATS[name])
                is_adapter = Path(folder, "out/adapter_config.json").exists()
                tuned = [base, f"--adapter={folder}/out"] if is_adapter else [f"--model={folder}/out"]
                losses.append(
                    json.loads(finetune("eval", *tuned, f"--data={folder}/held-out.txt", "--format=f32"))[
                        "loss"
                    ]
                )
            print(f"| {seed} | {' | '.join(f'{loss:.4f}' for loss in losses)} |", flush=True)


if __name__ == "__main__":
    main()
