"""Our design, encoder, learner, simulator and planner against the real mlir-aie: `make test-compiler`.

Only the last test needs Peano and xclbinutil. It downloads the fused kernel, unless KERNEL names its folder.
"""

import itertools
import json
import os
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aie.utils.config
import pytest
from xdna_gemm_iron import builtin
from xdna_gemm_iron.errors import BuildError
from xdna_gemm_iron.install import Install, run_tool
from xdna_gemm_iron.job import STREAM, run_job
from xdna_gemm_iron.manifest import Design, Family, Shape, read_manifest

BIN = Path(os.environ.get("XDNA_GEMM_BUILD_DIR", "build")).absolute() / "bin"
INSTALL = Install(Path(aie.utils.config.root_path()), Path("no Peano"), Path("no checkout"))
KERNEL = os.environ.get("KERNEL")  # as `make` exports it
ARITHMETICS = [("npu1", "bf16"), ("npu2", "bf16"), ("npu2", "bfp16")]
FAST_DESIGNS = {
    "npu1": {"design": "fast", "device": "npu1"},
    "npu2": {"design": "fast", "device": "npu2"},
    "fused-4": {"design": "fast", "device": "npu2", "format": "bfp16", "columns": 4},
    "fused-8": {"design": "fast", "device": "npu2", "format": "bfp16"},
}
BUNDLED_DESIGNS = FAST_DESIGNS | {
    f"paper-{device}-{format}": {"design": "paper", "device": device, "format": format}
    for device, format in ARITHMETICS
}
LLAMA_1B = {
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
    "tie_word_embeddings": True,
}


def run(*command, check=True):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert not check or result.returncode == 0, result.stderr
    return result


def write_manifest(folder, targets, check=True, **design):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in design.items()]
    return run(
        BIN / "xdna-gemm", "manifest", *targets, "--toolchain=builtin", *options, "-o", folder, check=check
    )


def stream_jobs(family):
    return [job for job in builtin.jobs(family, INSTALL, {}) if job.launch]


def compile_with_configuration(job, folder):
    """Returns the stream's file, and the placed and routed design without its runtime sequence."""
    folder.mkdir()
    for name, text in job.inputs.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    generate, lower = job.commands
    for command in (generate, [*lower, "--get=input_physical.mlir"]):
        result = run_tool(command, folder)
        assert result.returncode == 0, result.stdout
    design = re.sub(
        r"(?m)^#loc.*\n| loc\((#loc\d*|\".*?\":\d+:\d+)\)", "", (folder / "input_physical.mlir").read_text()
    )
    configuration, sequences = re.subn(r"(?ms)^    aie\.runtime_sequence.*?^    }\n", "", design)
    assert sequences == 1 and "aie.switchbox" in configuration and "aie.memtile_dma" in configuration
    return folder / STREAM, configuration


def check_launches(folder, launches):
    """On the design of the folder's manifest. Returns how many were small enough to simulate."""
    family = Family("checked", read_manifest(folder).families[0].design, tuple(dict.fromkeys(launches)))
    jobs = stream_jobs(family)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiled = pool.map(compile_with_configuration, jobs, [folder / str(job.launch) for job in jobs])
        streams, configurations = zip(*compiled, strict=True)
    assert len(set(configurations)) == 1
    pairs = itertools.chain(*zip(family.launches, streams, strict=True))
    counts = run(BIN / "check-stream", folder, *pairs).stdout.splitlines()
    by_launch = dict(zip(map(str, family.launches), counts, strict=True))
    assert {launch: count for launch, count in by_launch.items() if count not in ("0 0", "0 -")} == {}
    print(f"{len(jobs)} streams, {sum(file.stat().st_size for file in streams) // 4} words: {by_launch}")
    return counts.count("0 0")


def launches_of(folder, targets, **design):
    write_manifest(folder, targets, **design)
    return read_manifest(folder).families[0].launches


@pytest.mark.parametrize("b_layout", ["col", "row"])
@pytest.mark.parametrize(("device", "format"), ARITHMETICS)
def test_gpt2s_streams_are_ours_and_share_one_configuration(tmp_path, device, format, b_layout):
    launches = launches_of(tmp_path, ["gpt2"], device=device, format=format, b_layout=b_layout)
    assert check_launches(tmp_path, launches) > 0


@pytest.mark.parametrize("name", FAST_DESIGNS)
def test_a_fast_designs_streams_for_two_models_are_ours(tmp_path, name):
    """The step of Llama 3.2 1B has launches with B resident, and others with B streamed."""
    config = tmp_path / "config.json"
    config.write_text(json.dumps(LLAMA_1B))
    step = [config, "--lora-rank=8", "--batch=2", "--context=512"]
    launches = [launches_of(tmp_path, targets, **FAST_DESIGNS[name]) for targets in (["gpt2"], step)]
    assert check_launches(tmp_path, itertools.chain(*launches)) > 0


def test_the_ring_of_slots_at_its_limits(tmp_path):
    """In this order each launch finds locks that another number of uses left."""
    launches = [
        Shape(256, 128, 256),  # one tile, which leaves the cores on their second buffer
        Shape(512, 4992, 512),  # the pool is full
        Shape(512, 5120, 1024),  # streamed in two turns, by a full queue of transfers
        Shape(63 * 256, 128, 1280),  # a lock's largest value, and drains in two pushes
        Shape(256, 20096, 256),  # eight turns, of slots that are no whole tiles
        Shape(64 * 256, 128, 256),  # streamed for its height alone
        Shape(33 * 256, 5120, 1024),  # fills in two pushes; too large to simulate
        Shape(256, 128, 64 * 256),  # the most columns that a descriptor steps over
    ]
    write_manifest(tmp_path, ["1x1x1"], **FAST_DESIGNS["fused-4"])
    assert check_launches(tmp_path, launches) == len(launches) - 1


@pytest.mark.parametrize("c_buffers", [1, 2])
@pytest.mark.parametrize(
    ("device", "columns"), [*itertools.product(["npu1", "npu2"], [1, 2, 4]), ("npu2", 8)]
)
def test_every_column_count(tmp_path, device, columns, c_buffers):
    """One block makes contiguous transfers, and five row blocks end in a short group."""
    b_layout = "col" if c_buffers == 1 else "row"
    shapes = ["1x1x1", f"640x72x{48 * columns}"]
    design = {"device": device, "columns": columns, "c_buffers": c_buffers, "b_layout": b_layout}
    launches = launches_of(tmp_path, shapes, tile="32x24x16", **design)
    assert check_launches(tmp_path, launches) == len(launches)


def tiles_at_the_edge(c_buffers):
    """The longest tiles along each axis, and seeded ones on both sides of a core's memory."""

    def spare_bytes(tile):
        m, k, n = tile
        return 65536 - 3328 - 4 * (m * k + k * n) - 4 * c_buffers * m * n

    tiles = list(itertools.product(range(16, 272, 16), range(8, 1024, 8), range(16, 1024, 16)))
    fitting = [tile for tile in tiles if spare_bytes(tile) > 0]
    chosen = [max(fitting, key=lambda tile, axis=axis: tile[axis]) for axis in range(3)]
    chosen.append((240, 8, 16))  # four of these are the tallest stack of C that a shim can write
    for least, most in [(-1024, -1), (1, 1024), (1025, 30000)]:
        band = [tile for tile in tiles if least <= spare_bytes(tile) <= most]
        chosen += random.Random(c_buffers).sample(band, min(4, len(band)))
    return [Shape(*tile) for tile in chosen]


@pytest.mark.parametrize("c_buffers", [1, 2])
@pytest.mark.parametrize(("device", "format"), ARITHMETICS)
def test_planner_and_compiler_agree_on_what_fits(tmp_path, device, format, c_buffers):
    tiles = tiles_at_the_edge(c_buffers)
    if (device, format) == (
        "npu2",
        "bf16",
    ):  # its kernel alone takes 8 rows, which can fill a core to the last byte
        tiles += {1: [Shape(24, 72, 144), Shape(8, 8, 1488)], 2: [Shape(8, 40, 272), Shape(8, 8, 624)]}[
            c_buffers
        ]
    planned, compiled = {}, {}
    for tile, b_layout in zip(tiles, itertools.cycle(["col", "row"])):
        design = Design(device, format, "ties_to_even", tile, 1, b_layout, c_buffers)
        planned[tile] = write_manifest(tmp_path, ["1x1x1"], False, **vars(design)).returncode == 0
        launch = Shape(*(2 * size for size in design.block))
        try:
            compiled[tile] = bool(run_job(stream_jobs(Family("sweep", design, (launch,)))[0]))
        except BuildError as error:
            assert re.search("exceeded available memory|exceeds the .* range", str(error))
            compiled[tile] = False
    assert [tile for tile in tiles if planned[tile] != compiled[tile]] == []
    assert set(compiled.values()) == {True, False}


@pytest.mark.parametrize("name", BUNDLED_DESIGNS)
def test_a_whole_bundle_loads_and_runs_on_sim(tmp_path, name):
    write_manifest(tmp_path, ["700x100x300"], **BUNDLED_DESIGNS[name])
    kernel = [f"--kernel={KERNEL}"] if KERNEL and name.startswith("fused") else []
    built = run(sys.executable, "-m", "xdna_gemm_iron", tmp_path, *kernel, check=False)
    if built.returncode == 2 and re.search("no working mlir_aie and llvm-aie|needs xclbinutil", built.stderr):
        pytest.skip(built.stderr)
    assert built.returncode == 0, built.stderr
    doctor = json.loads(
        run(BIN / "xdna-gemm", "doctor", "--json", "--manifest", tmp_path, check=False).stdout
    )
    assert {"bundle", "streams"} <= {check["check"] for check in doctor["checks"] if check["passed"]}
    shapes = ["700x100x300", "1300x70x600"]  # the second one's stream is encoded
    run(
        BIN / "xdna-gemm",
        "validate",
        *shapes,
        "--backend=sim",
        "--against-backend=exact",
        "--manifest",
        tmp_path,
    )
