"""Times products through each way into the library, against their usual peers.

The C++ and C calls are in xdna-gemm-bench, as `doors`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import torch
import xdna_gemm
import xdna_gemm.torch
from training_step import has_bf16

Task = Callable[[], object]

SHAPES = [(7, 13, 5), (50, 90, 70), (3, 700, 1900), (333, 777, 555), (1500, 2100, 1300)]  # as in calls.cpp
TYPES = [torch.float32, torch.bfloat16] if has_bf16() else [torch.float32]


def best_seconds(tasks: list[Task], rounds: int, repeats: int = 1) -> list[float]:
    best = [float("inf")] * len(tasks)
    for _ in range(rounds):
        for i, task in enumerate(tasks):
            start = time.perf_counter()
            for _ in range(repeats):
                task()
            best[i] = min(best[i], (time.perf_counter() - start) / repeats)
    return best


def report(row: str, ours: float, *peers: float) -> None:
    print(f"| {row} | {ours * 1e3:.4g} | {min(peers) * 1e3:.4g} | {min(peers) / ours:.2f} |", flush=True)


def command(*words: object) -> Task:
    return lambda: subprocess.run([str(word) for word in words], check=True, capture_output=True)


def time_products(m: int, k: int, n: int, build: Path) -> None:
    x, layer = torch.randn(m, k), torch.nn.Linear(k, n)
    w = layer.weight.detach().T
    a, b = x.numpy(), w.numpy()
    converted = deepcopy(layer)
    xdna_gemm.torch.convert(converted)
    doors: dict[str, list[Task]] = {
        "NumPy": [partial(xdna_gemm.matmul, a, b), partial(np.matmul, a, b)],
        "tensors": [
            partial(xdna_gemm.matmul, x, w),
            *(partial(torch.mm, x.to(each), w.to(each)) for each in TYPES),
        ],
        "nn.Linear": [
            partial(converted, x),
            *(partial(deepcopy(layer).to(each), x.to(each)) for each in TYPES),
        ],
    }
    for door, tasks in doors.items():
        report(f"{m}x{k}x{n} {door}", *best_seconds(tasks, 7, min(100, 1 + 10**8 // (m * k * n))))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.npy") for name in "abc"]
        np.save(files[0], a)
        np.save(files[1], b)
        script = "import sys, numpy as np; _, a, b, c = sys.argv; np.save(c, np.load(a) @ np.load(b))"
        tasks = [
            command(build / "bin/xdna-gemm", "run", *files[:2], "-o", files[2]),
            command(sys.executable, "-c", script, *files),
        ]
        report(f"{m}x{k}x{n} run", *best_seconds(tasks, 3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    options = parser.parse_args()
    print("| Door | ms | The peer's ms | x the peer |\n| --- | ---: | ---: | ---: |")
    with torch.no_grad():
        for shape in SHAPES:
            time_products(*shape, options.build)


if __name__ == "__main__":
    main()
