"""Times a whole training step, in xdna-finetune and in PyTorch, by turns on the same cores."""

import argparse
import json
import multiprocessing
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

TEXT = Path(__file__).parents[1] / "examples/gpt2/lighthouse.txt"

OURS = "xdna-finetune"
CONVERTED = "PyTorch, converted by xdna_gemm.torch"
F32 = "PyTorch, f32"
BF16 = "PyTorch, bf16"  # frozen weights in bf16 under LoRA, and otherwise autocast


@dataclass
class Race:
    model: Path
    build: Path
    batch: int = 4
    context: int = 64
    threads: int = 2
    rounds: int = 3
    steps: int = 3  # timed in a round, after one that warms the program up
    lora_rank: int = 0


@dataclass
class Result:
    seconds: float = float("inf")
    peak_bytes: int = 0

    def note_peak_memory(self, pid: int | None) -> None:
        # getrusage would count this process's own memory, which a child has until it calls exec.
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                self.peak_bytes = max(self.peak_bytes, int(line.split()[1]) * 1024)


def has_bf16() -> bool:
    """Without its instructions a step in bf16 takes many times as long as one in f32."""
    return "bf16" in Path("/proc/cpuinfo").read_text()


class FineTuner:
    def __init__(self, race: Race) -> None:
        self.race = race

    def run_round(self, result: Result) -> None:
        flags = [f"--{name}={getattr(self.race, name)}" for name in ("model", "batch", "context", "threads")]
        flags += [f"--steps={self.race.steps + 1}", "--repeat-batch"]
        flags += [f"--lora-rank={self.race.lora_rank}"] if self.race.lora_rank else []
        with tempfile.TemporaryDirectory() as folder:
            data, log = Path(folder, "data.txt"), Path(folder, "log")
            data.write_text(TEXT.read_text() * 20)
            flags += [f"--data={data}", f"--log={log}", f"--out={folder}/out"]
            command = [str(self.race.build / "bin/xdna-finetune"), "train", *flags]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                while process.poll() is None:
                    result.note_peak_memory(process.pid)
                    time.sleep(0.2)
            if process.returncode != 0:
                raise subprocess.CalledProcessError(process.returncode, command)
            steps = [json.loads(line)["ms"] / 1e3 for line in log.read_text().splitlines()[1:]]
            result.seconds = min(result.seconds, *steps)


def serve_pytorch_steps(race: Race, name: str, pipe: Connection) -> None:
    """Answers each message with the seconds of a step."""
    import peft
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    torch.set_num_threads(race.threads)
    frozen_in_bf16 = race.lora_rank and name != F32 and has_bf16()
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(  # it loads with dropout off
        race.model, dtype=torch.bfloat16 if frozen_in_bf16 else torch.float32
    )
    if race.lora_rank:
        lora = peft.LoraConfig(r=race.lora_rank, lora_alpha=2 * race.lora_rank, target_modules="all-linear")
        model = peft.get_peft_model(model, lora)
    if name == CONVERTED:
        import xdna_gemm.torch

        xdna_gemm.torch.convert(model)
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-4, fused=True)
    tokens = torch.randint(1000, (race.batch, race.context))
    while pipe.recv():
        start = time.perf_counter()
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=name == BF16 and not race.lora_rank):
            loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimiser.step()
        pipe.send(time.perf_counter() - start)


class PyTorch:
    """In a process of its own, so that its memory can be told."""

    def __init__(self, race: Race, name: str) -> None:
        self.race = race
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve_pytorch_steps, args=(race, name, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.step()

    def step(self) -> float:
        self.pipe.send(True)
        return float(self.pipe.recv())

    def run_round(self, result: Result) -> None:
        result.seconds = min(result.seconds, *(self.step() for _ in range(self.race.steps)))
        result.note_peak_memory(self.process.pid)

    def close(self) -> None:
        self.pipe.send(False)
        self.process.join()


def run(race: Race, names: Sequence[str] = (OURS, CONVERTED)) -> dict[str, float]:
    """Races these against PyTorch and prints the table. Returns their ratios to its faster type."""
    types = [F32, BF16] if has_bf16() else [F32]
    peers = {name: PyTorch(race, name) for name in (*names, *types) if name != OURS}
    contenders: dict[str, FineTuner | PyTorch] = {
        **({OURS: FineTuner(race)} if OURS in names else {}),
        **peers,
    }
    results = {name: Result() for name in contenders}
    for _ in range(race.rounds):
        for name, contender in contenders.items():
            contender.run_round(results[name])
    for peer in peers.values():
        peer.close()

    best = min((results[name] for name in types), key=lambda result: result.seconds)
    work = f"{'LoRA' if race.lora_rank else 'training'} {race.batch} x {race.context}/threads:{race.threads}"
    print(f"\n| {work} | ms | x PyTorch's faster type | peak GB |\n| --- | ---: | ---: | ---: |")
    ratios = {}
    for name, result in results.items():
        speed = ratios[f"{name}: speed"] = best.seconds / result.seconds
        ratios[f"{name}: memory"] = result.peak_bytes / best.peak_bytes
        print(
            f"| {name} | {result.seconds * 1e3:.0f} | {speed:.2f} | {result.peak_bytes / 1e9:.2f} |",
            flush=True,
        )
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--build", type=Path, default=Path("build"))
    for name in ("batch", "context", "threads", "rounds", "steps", "lora-rank"):
        parser.add_argument(f"--{name}", type=int)
    run(Race(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
