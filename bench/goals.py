"""Runs the benchmarks that have speed goals, and ends with a table of what was measured."""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import busy_laptop
from training_step import CONVERTED, OURS, Race, has_bf16, run

Figures = dict[str, float]  # by "benchmark/row: column"


@dataclass
class Goal:
    work: str
    pattern: str  # of the figures that it judges; the worst of them counts
    bound: float
    unit: str = "x"
    worst: Callable[[list[float]], float] = min

    def target(self) -> str:
        return f"{'at most ' if self.worst is max else ''}{self.bound:g}{self.unit}"

    def outcome(self, figures: Figures) -> str:
        found = [value for name, value in figures.items() if fnmatchcase(name, self.pattern)]
        if not found:
            return "no peer here"
        value = self.worst(found)
        met = self.worst([value, self.bound]) == self.bound
        return f"{value:.{0 if self.unit == '%' else 2}f}{self.unit}{'' if met else ' (missed)'}"


def either(with_bf16: float, without: float) -> float:
    return with_bf16 if has_bf16() else without


CPU_GOALS = [
    Goal(
        "A GPT-2 step's GEMMs, against the faster of oneDNN and MKL",
        "step/all: x the faster",
        either(1.25, 1.15),
    ),
    Goal("... beside one busy process", "busy/all: x the faster", either(1.4, 1)),
    Goal("The worst of the other shapes", "shapes/*: x the faster", either(0.9, 0.7)),
    Goal("Training GPT-2 at 4 x 64, against PyTorch", f"full 4 x 64/{OURS}: speed", either(1.7, 1.5)),
    Goal("... at 1 x 1024", f"full 1 x 1024/{OURS}: speed", either(1.6, 1.4)),
]
OTHER_GOALS = [
    Goal(
        "A LoRA step with a simulated NPU 8 times as fast, against `cpu` alone",
        "lora_step/simulated NPU: x cpu",
        either(5.5, 7),
    ),
    Goal("Generation with 1 to 16 rows, at worst, against oneDNN", "generation/*: x oneDNN", 1),
    Goal("... with 1 row, as a share of memory bandwidth", "generation/1 rows: % of bandwidth", 85, "%"),
    Goal("A step's GEMMs on AVX2, against OpenBLAS", "avx2/all: x OpenBLAS", 1),
    Goal("The time of `exact` for npu1, over `cpu`'s", "arithmetic/exact: time over cpu's", 10, worst=max),
    Goal("Host time with checked weights, over staged", "frozen_step/checked: time*", 1, worst=max),
    Goal("Packing to bfp16, at worst, over packing to bf16", "packing/*: bfp16 *", 1.5, worst=max),
    Goal("SmolLM2 with LoRA at 2 x 256, against PEFT", f"lora 2 x 256/{OURS}: speed", either(2, 1.6)),
    Goal("... its peak memory", f"lora 2 x 256/{OURS}: memory", 0.4, worst=max),
    Goal("LoRA on short chats beside one busy process, against one thread", "chats/1 busy", 1.1),
    Goal("PEFT's own step, converted", f"lora 2 x 256/{CONVERTED}: speed", 1.15),
    Goal("A full GPT-2 step at 4 x 64, converted", f"full 4 x 64/{CONVERTED}: speed", 1.15),
    Goal("The worse of those two at 1 x 32", f"* 1 x 32/{CONVERTED}: speed", 1),
]


def run_cpp_benchmarks(build: Path, names: str, threads: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [
            str(build / "bin/xdna-gemm-bench"),
            f"--benchmark_filter=^({names})/",
            f"--benchmark_out={report}",
        ]
        subprocess.run(command, check=True, env=os.environ | {"XDNA_GEMM_BENCH_THREADS": str(threads)})
        results = json.loads(report.read_text())["benchmarks"]
    return {
        f"{result['name'].partition('/threads:')[0]}/{name}": value
        for result in results
        for name, value in result.items()
        if ": " in name
    }


def run_training(race: Race, *names: str) -> Figures:
    work = f"{'lora' if race.lora_rank else 'full'} {race.batch} x {race.context}"
    return {f"{work}/{name}": ratio for name, ratio in run(race, names).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="GPT-2")
    parser.add_argument(
        "--lora-model", type=Path, help="SmolLM2; without it, only the CPU backend's goals are run"
    )
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    gpt2 = Race(options.model, options.build, threads=options.threads)
    goals = CPU_GOALS

    figures = run_cpp_benchmarks(options.build, "step|busy|shapes", options.threads)
    figures |= run_training(gpt2, OURS, *[CONVERTED] * bool(options.lora_model))
    figures |= run_training(replace(gpt2, batch=1, context=1024, rounds=2, steps=1), OURS)
    if options.lora_model:
        goals = CPU_GOALS + OTHER_GOALS
        figures |= run_cpp_benchmarks(
            options.build, "generation|avx2|arithmetic|frozen_step|packing|lora_step", options.threads
        )
        lora = replace(gpt2, model=options.lora_model, lora_rank=8, batch=2, context=256)
        figures |= run_training(lora, OURS, CONVERTED)
        speeds = busy_laptop.run(options.lora_model, options.build, options.threads)
        figures |= {f"chats/{name}": speed for name, speed in speeds.items()}
        for race in (gpt2, lora):
            figures |= run_training(replace(race, batch=1, context=32), CONVERTED)

    print(f"\n| Work, on {options.threads} threads | Goal | Measured |\n| --- | --- | --- |")
    for goal in goals:
        print(f"| {goal.work} | {goal.target()} | {goal.outcome(figures)} |")


if __name__ == "__main__":
    main()
