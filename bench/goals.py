"""Runs every benchmark, and ends with a table of the speed goals and what was measured."""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import training_step

# For one thread count, keyed by "benchmark/row: column". None is a peer that was too slow to wait for.
Figures = dict[str, float | None]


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
        timed = [value for value in found if value is not None]
        if not timed:
            return f"over {training_step.PATIENCE}x"
        value = self.worst(timed)
        met = self.worst([value, self.bound]) == self.bound
        return f"{value:.{0 if self.unit == '%' else 2}f}{self.unit}{'' if met else ' (missed)'}"


GOALS = [
    Goal("A step's GEMMs, against oneDNN from f32", "step/all: x oneDNN", 1.25),
    Goal("... against oneDNN given bf16", "step/all: x oneDNN given bf16", 1.1),
    Goal("... as a share of the limit", "step/all: % of the limit", 92, "%"),
    Goal("The worst of its 15 calls, against oneDNN", "step/*: x oneDNN", 1),
    Goal("Other shapes, against oneDNN: geometric mean", "shapes/geometric mean: *", 1.1),
    Goal("... the worst", "shapes/*", 0.9),
    Goal("Generation, as a share of memory bandwidth: 1 row", "generation/1 rows: % of bandwidth", 85, "%"),
    Goal("... the worst of 1 to 16 rows", "generation/*: % of bandwidth", 85, "%"),
    Goal("... the worst against oneDNN with packed weights", "generation/*: x oneDNN", 1),
    Goal("A step's GEMMs on AVX2, against OpenBLAS", "avx2/all: x OpenBLAS", 1),
    Goal("Training at 4 x 64, against PyTorch's bf16 autocast", f"4 x 64/{training_step.AUTOCAST}", 1.8),
    Goal("... against PyTorch in f32", f"4 x 64/{training_step.F32}", 1.8),
    Goal("Training at 1 x 1024, against PyTorch's bf16 autocast", f"1 x 1024/{training_step.AUTOCAST}", 1.5),
    Goal("... against PyTorch in f32", f"1 x 1024/{training_step.F32}", 1.5),
    Goal("The time of `exact` for npu1, over `cpu`'s", "arithmetic/exact: time over cpu's", 10, worst=max),
]


def run_cpp_benchmarks(build: Path) -> dict[int, Figures]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        subprocess.run([build / "bin/xdna-gemm-bench", f"--benchmark_out={report}"], check=True)
        runs = json.loads(report.read_text())["benchmarks"]
    figures: dict[int, Figures] = defaultdict(dict)
    for run in runs:
        benchmark, setting, *_ = run["name"].split("/")
        if setting.startswith("threads:"):
            counters = {f"{benchmark}/{name}": value for name, value in run.items() if ": " in name}
            figures[int(setting.removeprefix("threads:"))] |= counters
    return figures


def run_training(model: Path, build: Path, threads: int) -> Figures:
    figures: Figures = {}
    for batch, context, steps in ((4, 64, 3), (1, 1024, 1)):
        race = training_step.Race(model, build, batch, context, threads, steps=steps)
        ratios = training_step.run(race, [training_step.F32, training_step.AUTOCAST])
        figures |= {f"{batch} x {context}/{name}": ratio for name, ratio in ratios.items()}
    return figures


def print_goals(figures: dict[int, Figures]) -> None:
    header = ["Work", "Goal", *(f"{threads} thread{'s' * (threads > 1)}" for threads in figures)]
    rows = [[goal.work, goal.target(), *map(goal.outcome, figures.values())] for goal in GOALS]
    print()
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--build", type=Path, default=Path("build"))
    options = parser.parse_args()
    figures = run_cpp_benchmarks(options.build)
    for threads, own in figures.items():
        own |= run_training(options.model, options.build, threads)
    print_goals(figures)


if __name__ == "__main__":
    main()
