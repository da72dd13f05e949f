"""Times a whole training step of GPT-2, in xdna-finetune and in PyTorch, by turns on the same cores."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import xdna_gemm.torch
from transformers import AutoModelForCausalLM

TEXT = Path(__file__).parents[1] / "examples/gpt2/lighthouse.txt"

OURS = "xdna-finetune"
CONVERTED = "PyTorch, converted by xdna_gemm.torch"
F32 = "PyTorch, f32"
AUTOCAST = "PyTorch, bf16 autocast"

# Without AVX-512 a step under autocast takes minutes. A peer is given up at this many times our step.
PATIENCE = 10


@dataclass
class Race:
    model: Path
    build: Path
    batch: int = 4
    context: int = 64
    threads: int = 2
    rounds: int = 2
    steps: int = 3  # timed in a round, after one that warms the program up


class FineTuner:
    def __init__(self, race: Race) -> None:
        self.race = race
        self.peak_bytes = 0

    def best_of_round(self) -> float:
        flags = [f"--{name}={getattr(self.race, name)}" for name in ("model", "batch", "context", "threads")]
        flags += [f"--steps={self.race.steps + 1}", "--repeat-batch"]
        with tempfile.TemporaryDirectory() as folder:
            data, log = Path(folder, "data.txt"), Path(folder, "log")
            data.write_text(TEXT.read_text() * 20)
            flags += [f"--data={data}", f"--log={log}", f"--out={folder}/out"]
            command = [str(self.race.build / "bin/xdna-finetune"), "train", *flags]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                while process.poll() is None:
                    self.note_peak_memory(process.pid)
                    time.sleep(0.2)
            if process.returncode != 0:
                raise subprocess.CalledProcessError(process.returncode, command)
            return min(float(json.loads(line)["ms"]) for line in log.read_text().splitlines()[1:]) / 1e3

    def note_peak_memory(self, pid: int) -> None:
        # getrusage would count this process's own memory, which a child has until it calls exec.
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                self.peak_bytes = max(self.peak_bytes, int(line.split()[1]) * 1024)


class PyTorch:
    def __init__(self, race: Race, name: str) -> None:
        self.race = race
        self.autocast = name == AUTOCAST
        self.model = AutoModelForCausalLM.from_pretrained(race.model)  # it loads with dropout off
        if name == CONVERTED:
            xdna_gemm.torch.convert(self.model)
        self.optimiser = torch.optim.AdamW(self.model.parameters(), lr=1e-4, fused=True)
        self.tokens = torch.randint(self.model.config.vocab_size, (race.batch, race.context))

    def step(self) -> float:
        start = time.perf_counter()
        self.optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocast):
            loss = self.model(self.tokens, labels=self.tokens, use_cache=False).loss
        loss.backward()
        self.optimiser.step()
        return time.perf_counter() - start

    def warms_up_within(self, seconds: float) -> bool:
        deadline = time.perf_counter() + seconds

        def watch(tensor: torch.Tensor) -> torch.Tensor:
            if time.perf_counter() > deadline:
                raise TimeoutError
            return tensor

        try:
            with torch.autograd.graph.saved_tensors_hooks(watch, watch):
                self.step()
        except TimeoutError:
            return False
        return True

    def best_of_round(self) -> float:
        return min(self.step() for _ in range(self.race.steps))


def run(race: Race, peer_names: Sequence[str]) -> dict[str, float | None]:
    """Prints the race's table. Returns each peer's time over ours, or None for one that was given up."""
    torch.set_num_threads(race.threads)
    ours = FineTuner(race)
    peers = {name: PyTorch(race, name) for name in peer_names}
    best = dict.fromkeys([OURS, *peers], float("inf"))
    for round_ in range(race.rounds):
        best[OURS] = min(best[OURS], ours.best_of_round())
        if round_ == 0:
            peers = {
                name: peer for name, peer in peers.items() if peer.warms_up_within(PATIENCE * best[OURS])
            }
        for name, peer in peers.items():
            best[name] = min(best[name], peer.best_of_round())

    print(f"\n| training {race.batch} x {race.context}/threads:{race.threads} | ms | time over ours |")
    print("| --- | ---: | ---: |")
    for name, seconds in best.items():
        if name == OURS or name in peers:
            print(f"| {name} | {seconds * 1e3:.0f} | {seconds / best[OURS]:.2f} |")
        else:
            print(f"| {name} | given up | over {PATIENCE} |")
    print(f"\nxdna-finetune's peak memory: {ours.peak_bytes / 1e9:.2f} GB", flush=True)
    return {name: best[name] / best[OURS] if name in peers else None for name in peer_names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--build", type=Path, default=Path("build"))
    for name in ("batch", "context", "threads", "rounds", "steps"):
        parser.add_argument(f"--{name}", type=int)
    run(Race(**vars(parser.parse_args())), [CONVERTED, F32, AUTOCAST])


if __name__ == "__main__":
    main()
