"""Times loading, `eval` and `generate` against Transformers in its faster type, by turns."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from training_step import TEXT, has_bf16

LOADING = "load, and generate one token"


class FineTuner:
    """Every job is a process of its own, and so loads the model."""

    def __init__(self, model: Path, build: Path, threads: int) -> None:
        self.program = build / "bin/xdna-finetune"
        self.flags = [f"--model={model}", f"--threads={threads}", "--json"]

    def call(self, *words: str) -> Any:
        return json.loads(
            subprocess.run([self.program, *words, *self.flags], check=True, capture_output=True).stdout
        )

    def generate(self, prompt: str, tokens: int) -> int:
        """Returns how many tokens came before the text ended."""
        return len(
            self.call("generate", f"--prompt={prompt}", f"--tokens={tokens}", "--temperature=0")["tokens"]
        )

    def evaluate(self, text: str, batch: int, context: int, passes: int) -> None:
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
            file.write(text)
            file.flush()
            sizes = [f"--batch={batch}", f"--context={context}", f"--tokens={batch * context * passes}"]
            self.call("eval", f"--data={file.name}", *sizes)


class Transformers:
    """It is spared the start of Python and its imports."""

    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        self.folder, self.dtype = folder, dtype
        self.load()

    def load(self) -> None:
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(self.folder)
        self.model: Any = transformers.AutoModelForCausalLM.from_pretrained(self.folder, dtype=self.dtype)
        self.generate("The", 1)

    def generate(self, prompt: str, tokens: int) -> None:
        inputs = self.tokenizer(prompt, return_tensors="pt")
        self.model.generate(**inputs, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False)

    def evaluate(self, text: str, batch: int, context: int, passes: int) -> None:
        tokens = torch.tensor(self.tokenizer(text).input_ids[: batch * context * passes])
        with torch.inference_mode():
            for inputs in tokens.view(passes, batch, context):
                self.model(inputs, labels=inputs, use_cache=False)


def seconds_of(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def run(model: Path, build: Path, threads: int = 2, rounds: int = 3) -> dict[str, float]:
    """Prints the table. Returns our speeds over the peer's. Later jobs leave out the loading."""
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(threads)
    ours = FineTuner(model, build, threads)
    peers = [Transformers(model, dtype) for dtype in [torch.float32, *[torch.bfloat16] * has_bf16()]]
    text = TEXT.read_text() * 8
    short, long = (
        peers[0].tokenizer.decode(peers[0].tokenizer(text).input_ids[:count]) for count in (23, 850)
    )

    jobs: dict[str, list[Callable[[], object]]] = {
        LOADING: [partial(ours.generate, "The", 1), *(peer.load for peer in peers)]
    }
    contenders: list[FineTuner | Transformers] = [ours, *peers]
    for batch, context, passes in ((5, 37, 6), (1, 900, 1)):
        jobs[f"eval, {passes} passes of {batch} x {context}"] = [
            partial(contender.evaluate, text, batch, context, passes) for contender in contenders
        ]
    for prompt, length, most in ((long, 850, 1), (short, 23, 70), (long, 850, 70)):
        tokens = max(1, ours.generate(prompt, most))
        jobs[f"generate {tokens} after {length} tokens"] = [
            partial(contender.generate, prompt, tokens) for contender in contenders
        ]

    print(f"\n| {model.name}/threads:{threads} | ms | Transformers' ms | x Transformers |")
    print("| --- | ---: | ---: | ---: |")
    speeds, loading = {}, 0.0
    for name, turns in jobs.items():
        times = [[seconds_of(turn) for turn in turns] for _ in range(rounds)]
        own, theirs = min(row[0] for row in times) - loading, min(min(row[1:]) for row in times)
        loading = loading or own
        speeds[name] = theirs / own
        print(f"| {name} | {own * 1e3:.0f} | {theirs * 1e3:.0f} | {speeds[name]:.2f} |", flush=True)
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--build", type=Path, default=Path("build"))
    for name in ("threads", "rounds"):
        parser.add_argument(f"--{name}", type=int)
    run(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
