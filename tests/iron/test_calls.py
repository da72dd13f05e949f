"""The exact commands. The expected words come from the upstream sources that docs/bundles.md lists."""

import shlex
import shutil

import pytest
from iron_stand_in import edit, manifest, snapshot

ONE_LAUNCH = [(768, 192, 256)]
PAIRED = [(512, 64, 128), (1024, 128, 256)]


def test_iron_gets_these_calls(iron):
    iron.build(manifest(ONE_LAUNCH * 2))
    design = "design.py --dev npu1 {} -m 64 -k 64 -n 32 --n-aie-cols 4 --b-col-maj 1 --c-col-maj 0"
    design += " --dtype_in bf16 --dtype_out f32 --archive mm.o --output-file-path gemm.mlir"
    aiecc = (
        f"aiecc -j1 --no-compile-host --no-xchesscc --no-xbridge --peano '{iron.peano}' --dynamic-objFifos"
    )
    expected = [
        design.format("-M 512 -K 128 -N 256"),
        "clang++ -O2 -std=c++20 --target=aie2-none-unknown-elf -Wno-parentheses -Wno-attributes"
        " -Wno-macro-redefined -Wno-empty-body -Wno-missing-template-arg-list-after-template-kw"
        f" '-I{iron.mlir_aie}/include' '-I{iron.mlir_aie}/aie_runtime_lib/AIE2'"
        " -DDIM_M=64 -DDIM_K=64 -DDIM_N=32 -Dbf16_f32_ONLY -DROUND_CONV_EVEN -DB_COL_MAJ"
        f" -c '{iron.checkout}/aie_kernels/aie2/mm.cc' -o mm.o",
        f"{aiecc} --aie-generate-xclbin --xclbin-name=gemm.xclbin --xclbin-kernel-name=MLIR_AIE gemm.mlir",
        design.format("-M 768 -K 192 -N 256"),
        f"{aiecc} --no-compile --aie-generate-npu-insts --npu-insts-name=insts.bin gemm.mlir",
    ]
    assert iron.calls == [shlex.split(line) for line in expected]


@pytest.mark.parametrize(
    ("format", "rounding", "macros"),
    [
        ("bf16", "ties_to_even", ["-DROUND_CONV_EVEN"]),
        ("bfp16", "ties_to_even", ["-DROUND_CONV_EVEN", "-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"]),
        ("bfp16", "floor", ["-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"]),
    ],
)
def test_design_and_kernel_both_follow_the_manifest(iron, format, rounding, macros):
    design = {"tile": [48, 96, 16], "columns": 8, "b_layout": "row", "c_buffers": 1}
    iron.build(manifest(ONE_LAUNCH, design=design, device="npu2", format=format, rounding=rounding))
    built = iron.note(iron.sealed()["families"][0]["xclbin"])
    assert built["kernel"] == ["-DDIM_M=48", "-DDIM_K=96", "-DDIM_N=16", "-Dbf16_f32_ONLY", *macros]
    assert [built[key] for key in ("dev", "m", "k", "n", "n_aie_cols", "b_col_maj")] == [
        "npu2",
        48,
        96,
        16,
        8,
        0,
    ]
    assert built["emulate_bf16_mmul_with_bfp16"] == (format == "bfp16")
    assert built["depths"] == [2, 1]
    assert {"--target=aie2p-none-unknown-elf", f"{iron.checkout}/aie_kernels/aie2p/mm.cc"} < set(
        iron.calls[1]
    )


def test_cores_rearm_between_the_reads_and_the_work_and_the_install_is_untouched(iron):
    before = snapshot(iron.root)
    iron.build(manifest(ONE_LAUNCH))
    family = iron.sealed()["families"][0]
    built = iron.note(family["xclbin"])
    assert built["core"] == ["wait_for_value(1)", "read(0)", "read(1)", "release_with_value(1)", "work(0, 1)"]
    assert built["depths"] == [2, 2]
    assert family["rearms_barrier"] is True
    assert snapshot(iron.root) == before


def test_a_design_saved_on_windows_is_the_same_design(iron):
    iron.design.write_bytes(b"\xef\xbb\xbf" + iron.design.read_bytes().replace(b"\n", b"\r\n"))
    iron.build(manifest(ONE_LAUNCH))
    assert iron.note(iron.sealed()["families"][0]["xclbin"])["core"][3] == "release_with_value(1)"


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ("core_fn", "body", "0 functions named core_fn"),
        ("wait_for_value(1)", "wait_for_value(2)", "does not begin with"),
        ("my_rtp[0]", "my_rtp[2]", "does not begin with"),
        ("    work(", "    barrier.release_with_value(1)\n    work(", "uses barrier again"),
        ("work(rtp_K_div_k", "work(my_rtp[0]", "uses my_rtp again"),
        ('"--archive"', '"--archive-name"', "no option --archive"),
        ("fifo_depth_out = fifo_depth", "fifo_depth_out = 2", "c_buffers is 1"),
        ("def core_fn", "<<<<<<< def core_fn", "not Python"),
    ],
)
def test_an_unexpected_design_is_refused(iron, old, new, finding):
    edit(iron.design, old, new)
    message = iron.refusal(manifest(design={"c_buffers": 1}))
    assert finding in message and str(iron.design) in message and "367a7dda" in message


def test_a_kernel_that_would_ignore_the_rounding_is_refused(iron):
    edit(iron.checkout / "aie_kernels/aie2p/mm.cc", "ROUND_CONV_EVEN", "")
    assert "ignores ROUND_CONV_EVEN" in iron.refusal(manifest(device="npu2", format="bfp16"))


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("site/aie", "activate the environment"),
        ("IRON/iron", "--checkout"),
        ("IRON/iron/operators", "no such file"),
        ("IRON/aie_kernels", "there is no kernel"),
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


def test_whole_array_needs_a_recent_checkout(iron):
    source = manifest(PAIRED, "whole_array", device="npu2", format="bfp16")
    assert "--checkout" in iron.refusal(source)
    edit(iron.mlir_aie / "include/aie_kernels/aie2p/mm.cc", "conv_even", "")
    assert "rounds down" in iron.refusal(source, "--checkout", iron.root)
    edit(iron.example, "add_compile_args", "add_arguments")
    assert "does not call add_compile_args" in iron.refusal(source, "--checkout", iron.root)
