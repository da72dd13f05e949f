"""Measures the programs on inputs of a usual size and of ten times that, for docs/limits.md."""

import argparse
import json
import math
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WIDTH = 256


def write_floats(file, count):
    block = struct.pack("<7f", 0.02, -0.01, 0.03, -0.04, 0.01, 0.0, -0.02) * 4096
    for done in range(0, 4 * count, len(block)):
        file.write(block[: 4 * count - done])


def write_npy(path, rows, cols):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {cols})}}\n".encode()
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
        write_floats(file, rows * cols)


def write_model(folder, layers, gpt2):
    """Returns its count of parameters. Its tokens are the bytes alone, so that the layers dominate."""
    folder.mkdir()
    vocabulary = {text: n for text, n in json.loads((gpt2 / "vocab.json").read_text()).items() if n < 256}
    (folder / "vocab.json").write_text(json.dumps(vocabulary | {"<|endoftext|>": 256}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    sizes = {"n_layer": layers, "n_head": 4, "n_embd": WIDTH, "n_positions": 64, "vocab_size": 257}
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"} | sizes))

    block = {"ln_1": [1], "attn.c_attn": [1, 3], "attn.c_proj": [1, 1]}
    block |= {"ln_2": [1], "mlp.c_fc": [1, 4], "mlp.c_proj": [4, 1]}
    modules = {f"h.{layer}.{name}": widths for layer in range(layers) for name, widths in block.items()}
    shapes = {"wte.weight": [257, WIDTH], "wpe.weight": [64, WIDTH]}
    for name, widths in (modules | {"ln_f": [1]}).items():
        shapes[f"{name}.weight"] = [WIDTH * width for width in widths]
        shapes[f"{name}.bias"] = [WIDTH * widths[-1]]
    header, count = {}, 0
    for name, shape in shapes.items():
        begin, count = count, count + math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [4 * begin, 4 * count]}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        write_floats(file, count)
    return count


def measure(job, command, needed_bytes=None):
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        errors = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"{job} failed: {errors}")
    needed = f"{needed_bytes() / 1e6:.0f}" if needed_bytes else ""
    seconds = f"{usage.ru_utime:.2f} + {usage.ru_stime:.2f}"
    print(f"| {job} | {seconds} | {usage.ru_maxrss * 1024 / 1e6:.0f} | {needed} |", flush=True)


def measure_text(programs, gpt2, work, megabytes, name):
    story = (ROOT / "examples/gpt2/lighthouse.txt").read_text()
    piece = json.dumps({"text": story}) + "\n" if name.endswith("jsonl") else story
    with (work / name).open("w") as file:
        file.writelines(piece for _ in range(megabytes * 10**6 // len(piece)))
    out = work / f"{name}-{megabytes}.bin"
    command = [programs / "xdna-finetune", "tokenize", "--model", gpt2, "--data", work / name, "-o", out]
    measure(f"`tokenize`, {megabytes} MB of `{Path(name).suffix}`", command, lambda: 2 * out.stat().st_size)


def measure_training(programs, gpt2, work, layers):
    count = write_model(work / "model", layers, gpt2)
    command = [programs / "xdna-finetune", "train", "--model", work / "model", "--out", work / "out"]
    command += ["--data", ROOT / "examples/gpt2/lighthouse.txt", "--steps", 2, "--threads", 1, "--resume"]
    activations = 4 * 64 * layers * 16 * WIDTH  # tokens x layers x the widths that a backward pass reads
    measure(f"`train`, {layers} layers of width {WIDTH}", command, lambda: 4 * (4 * count + activations))
    for name in ("model", "out"):
        shutil.rmtree(work / name)


def measure_product(programs, work, m, k, n):
    write_npy(work / "a.npy", m, k)
    write_npy(work / "b.npy", k, n)
    command = [programs / "xdna-gemm", "run", work / "a.npy", work / "b.npy", "-o", work / "c.npy"]
    measure(f"`run`, {m}x{k}x{n}", [*command, "--threads", 1], lambda: 4 * (m * k + k * n + m * n))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=ROOT / "build/bin")
    parser.add_argument("--gpt2", type=Path, default=ROOT / "models/openai-community/gpt2")
    options = parser.parse_args()
    programs = options.programs
    print("| Job | CPU seconds, user + system | Peak MB | MB of data |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for command in ("plan", "manifest"):
            for shape in ("256x768x2304", "2560x7680x23040"):
                measure(f"`{command}`, {shape}", [programs / "xdna-gemm", command, shape, "--json"])
        for shape in ((256, 768, 2304), (2560, 768, 2304), (256, 7680, 2304), (256, 768, 23040)):
            measure_product(programs, work, *shape)
        for name in ("data.txt", "data.jsonl"):
            for megabytes in (10, 100):
                measure_text(programs, options.gpt2, work, megabytes, name)
        for layers in (12, 120):
            measure_training(programs, options.gpt2, work, layers)


if __name__ == "__main__":
    main()
