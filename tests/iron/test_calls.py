"""The exact commands. The expected words come from the upstream sources that docs/bundles.md lists."""

import shlex
import shutil

import pytest
from iron_stand_in import edit, manifest, snapshot

ONE_LAUNCH = [(768, 192, 256)]
PAIRED = [(512, 64, 128), (1024, 128, 256)]


def test_design_and_kernel_both_follow_the_manifest_and_the_install_is_untouched(iron):
    before = snapshot(iron.root)
    design = {"tile": [48, 96, 16], "columns": 8, "b_layout": "row", "c_buffers": 1}
    iron.build(manifest(ONE_LAUNCH, design=design, device="npu2"))
    built = iron.note(iron.sealed()["families"][0]["xclbin"])
    assert built["kernel"][:4] == ["-DDIM_M=48", "-DDIM_K=96", "-DDIM_N=16", "-Dbf16_f32_ONLY"]
    assert not [macro for macro in built["kernel"] if "B_COL_MAJ" in macro or "BFP16" in macro]
    assert built | design | {"device": "npu2", "vmac": [4, 8, 8]} == built
    assert snapshot(iron.root) == before


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("site/aie", "activate the environment"),
        ("site/mlir_aie/include", "there is no kernel"),
        ("site/llvm-aie", "clang++"),
    ],
)
def test_a_missing_part_of_the_install_is_named(iron, part, message):
    shutil.rmtree(iron.root / part)
    assert message in iron.refusal(manifest())


@pytest.mark.parametrize(
    ("device", "format", "name", "emulate"), [("npu1", "bf16", "npu", 0), ("npu2", "bfp16", "npu2", 1)]
)
def test_whole_array_gets_these_calls(iron, device, format, name, emulate):
    before = snapshot(iron.root)
    iron.build(manifest(PAIRED, "whole_array", device=device, format=format), "--checkout", "my install")
    assert iron.calls == [
        shlex.split(
            f"whole_array.py --dev {name} -M {m} -K {k} -N {n} -m 64 -k 64 -n 32 --n-aie-cols 4 --b-col-maj 1"
            f" --c-col-maj 0 --dtype_in bf16 --dtype_out f32 --emulate-bf16-mmul-with-bfp16 {emulate}"
            " --use-chess 0 --xclbin-path=gemm.xclbin --insts-path=insts.bin"
        )
        for m, k, n in PAIRED
    ]
    family = iron.sealed()["families"][0]
    assert family["rearms_barrier"] is False and "xclbin" not in family
    assert [tuple(iron.note(build["xclbin"]).values()) for build in family["builds"]] == PAIRED
    assert snapshot(iron.root) == before


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"launches": ONE_LAUNCH}, "768x192x256 has an odd number"),
        ({"design": {"c_buffers": 1}}, "c_buffers is 1"),
        ({"device": "npu2", "format": "bfp16", "rounding": "floor"}, "rounding is floor"),
    ],
)
def test_whole_array_refuses_what_it_cannot_build(iron, fields, message):
    source = manifest(**{"launches": PAIRED, "toolchain": "whole_array"} | fields)
    assert message in iron.refusal(source, "--checkout", iron.root)


def test_an_example_saved_on_windows_is_the_same_example(iron):
    iron.example.write_bytes(b"\xef\xbb\xbf" + iron.example.read_bytes().replace(b"\n", b"\r\n"))
    iron.build(manifest(PAIRED, "whole_array"), "--checkout", iron.root)
    assert len(iron.calls) == len(PAIRED)


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ('"--use-chess"', '"--use-chess-too"', "no option --use-chess"),
        ("def add", "<<<<<<< def add", "not Python"),
    ],
)
def test_an_unexpected_example_is_refused(iron, old, new, finding):
    edit(iron.example, old, new)
    message = iron.refusal(manifest(PAIRED, "whole_array"), "--checkout", iron.root)
    assert finding in message and str(iron.example) in message


def test_whole_array_needs_a_recent_checkout(iron):
    source = manifest(PAIRED, "whole_array", device="npu2", format="bfp16")
    assert "--checkout" in iron.refusal(source)
    edit(iron.mlir_aie / "include/aie_kernels/aie2p/mm.cc", "conv_even", "")
    assert "rounds down" in iron.refusal(source, "--checkout", iron.root)
    edit(iron.example, "add_compile_args", "add_arguments")
    assert "does not call add_compile_args" in iron.refusal(source, "--checkout", iron.root)
