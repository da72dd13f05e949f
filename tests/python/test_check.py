import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import xdna_gemm

EXAMPLE = Path(__file__).parents[2] / "examples/check_build.py"


def bf16(array):
    return torch.from_numpy(array).bfloat16()


@pytest.mark.parametrize("format", ["bf16", "bfp16"])
@pytest.mark.parametrize("depth", [100, 50304])
def test_numpy_passes_and_a_lost_step_does_not(format, depth):
    design = xdna_gemm.Design(format=format)
    golden = xdna_gemm.golden((33, depth, 20), design=design)
    a, b = golden.a, golden.b
    if format == "bfp16":
        a, b = xdna_gemm.quantise_bfp16("A", a), xdna_gemm.quantise_bfp16("B", b)
    assert golden.check(golden.bytes_of("C")).model_bits
    assert golden.check(a @ b).rounded_to_bf16 is False
    assert golden.check(bf16(a @ b)).rounded_to_bf16
    lost = a @ b - a[:, 40:48] @ b[40:48]
    for c in (lost, bf16(lost)):
        verdict = xdna_gemm.check(golden.a, golden.b, c, design=design)
        assert not verdict
        assert (verdict.cause, verdict.tiles) == ("missing_k", [(0, 0)])
        assert verdict.explanations[0]["k_range"] == {"first": 40, "length": 8, "added_twice": False}


def test_bf16_from_a_file_or_a_buffer_is_read_as_bits():
    golden = xdna_gemm.golden((33, 100, 20), c_type="bf16")
    bits = bf16(golden.c).view(torch.int16).numpy().view(np.uint16)
    assert golden.check(bits.view("V2")).model_bits
    for element in (np.uint8, np.uint16):
        assert golden.check(np.frombuffer(golden.bytes_of("C"), element)).model_bits
    with pytest.raises(TypeError, match="bits of bf16 values, view"):
        golden.check(bits)


def test_packers_take_a_tile_that_only_fits_in_bf16():
    design = {"tile": (64, 64, 64), "columns": 1}
    with pytest.raises(xdna_gemm.Error, match="does not fit"):
        xdna_gemm.Design(**design)
    a, b = torch.randn(5, 64), torch.randn(64, 64)
    golden = xdna_gemm.golden(a, b, design=design, c_type="bf16")
    assert golden.buffers.padded == (256, 64, 64)
    assert golden.bytes_of("B") == b.T.contiguous().bfloat16().view(torch.int16).numpy().tobytes()
    assert np.array_equal(golden.buffers.unpack("A", golden.bytes_of("A")), a.bfloat16().float())
    with pytest.raises(xdna_gemm.Error, match="takes 32768"):
        golden.check(bytes(100))


@pytest.mark.parametrize(("order", "status", "words"), [(".T", 0, "right"), ("", 1, "b_layout")])
def test_the_example_drives_a_script(tmp_path, command, order, status, words):
    script = tmp_path / "gemm.py"
    script.write_text(f"""
import sys
import numpy as np
m, k, n = map(int, sys.argv[1:4])
a, b = ((np.fromfile(path, np.uint16).astype(np.uint32) << 16).view(np.float32) for path in sys.argv[8:10])
(a.reshape(m, k) @ b.reshape({"n, k" if order else "k, n"}){order}).tofile(sys.argv[10])
""")
    assert command("manifest", "10x20x30", "-o", tmp_path / "m.json").returncode == 0
    arguments = [sys.executable, EXAMPLE, tmp_path / "m.json", sys.executable, script]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    assert words in done.stdout
