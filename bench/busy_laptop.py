"""Times LoRA steps on short chats, on several threads and on one, beside processes that spin and alone."""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

CHATS = Path(__file__).parents[1] / "examples/chat/keeper.jsonl"
STEPS = 6  # timed in a round, after one that warms the program up


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
        yield


def step_seconds(model: Path, build: Path, threads: int) -> float:
    """The mean, since the best step would be the one that was disturbed least."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        flags = [f"--model={model}", f"--data={CHATS}", "--lora-rank=8", f"--threads={threads}"]
        flags += [f"--steps={STEPS + 1}", "--validation-tokens=0", f"--log={log}", f"--out={folder}/out"]
        subprocess.run([build / "bin/xdna-finetune", "train", *flags], check=True, capture_output=True)
        return statistics.fmean(json.loads(line)["ms"] / 1e3 for line in log.read_text().splitlines()[1:])


def run(model: Path, build: Path, threads: int = 2, rounds: int = 3) -> dict[str, float]:
    """Prints the table. Returns the median speeds over one thread's."""
    print(f"\n| LoRA on short chats/threads:{threads} | ms | ms on one thread | x one thread |")
    print("| --- | ---: | ---: | ---: |")
    speeds = {}
    for count in (0, 1, 2):
        with busy_processes(count):
            pairs = [[step_seconds(model, build, team) for team in (threads, 1)] for _ in range(rounds)]
        name = f"{count} busy"
        speeds[name] = statistics.median(one / many for many, one in pairs)
        many_ms, one_ms = (1e3 * statistics.median(times) for times in zip(*pairs, strict=True))
        print(f"| {name} | {many_ms:.0f} | {one_ms:.0f} | {speeds[name]:.2f} |", flush=True)
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--model", type=Path, required=True, help="SmolLM2-135M-Instruct")
    parser.add_argument("--build", type=Path, default=Path("build"))
    for name in ("threads", "rounds"):
        parser.add_argument(f"--{name}", type=int)
    run(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
