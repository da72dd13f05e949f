"""The toolchain builtin's calls, and what is asked of an install before anything is compiled."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from iron_stand_in import ROOT, edit, manifest, write, write_fused_kernel

BUILTIN = manifest([(768, 192, 256)], "builtin")
SIXTEEN_ROWS = {"tile": [16, 64, 32]}


def test_builtin_gets_these_calls_and_needs_no_clone(iron):
    design = {"tile": [48, 96, 16], "columns": 8, "c_buffers": 1}
    iron.build(manifest([(768, 192, 256)], "builtin", design, device="npu2", format="bfp16"))
    generate, aiecc = "designs.plain spec.json gemm.mlir", "aiecc --no-progress --dynamic-objFifos"
    expected = [
        generate,
        "clang++ -O2 -std=c++20 --target=aie2p-none-unknown-elf -Wno-parentheses -Wno-attributes"
        " -Wno-macro-redefined -Wno-empty-body -Wno-missing-template-arg-list-after-template-kw"
        f" '-I{iron.mlir_aie}/include' '-I{iron.mlir_aie}/aie_runtime_lib/AIE2P'"
        " -DDIM_M=48 -DDIM_K=96 -DDIM_N=16 -Dbf16_f32_ONLY -DNDEBUG -D__AIE_API_AIE_ADF_HPP__"
        f" -DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16 -DB_COL_MAJ -c '{iron.kernels}/aie2p/mm.cc' -o mm.o",
        f"{aiecc} '--peano={iron.peano}' --get-xclbin --xclbin-name=gemm.xclbin gemm.mlir",
        generate,
        f"{aiecc} --get-npu-insts --npu-insts-name=insts.bin gemm.mlir",
    ]
    assert iron.calls == [shlex.split(line) for line in expected]
    family = iron.sealed()["families"][0]
    built = iron.note(family["builds"][0]["stream"])
    assert family["rearms_barrier"] is True
    assert built | design | {"vmac": [8, 8, 8], "launch": [768, 192, 256], "b_layout": "col"} == built


def test_make_builds_gpt2_on_the_fast_design_of_a_device_and_format(iron):
    make = ["make", "-C", ROOT, "bundle", f"BUNDLE={iron.out}", f"COMPILER_PYTHON={sys.executable}"]
    bfp16 = ["FORMAT=bfp16", f"KERNEL={write_fused_kernel(iron.folder / 'my kernel')}"]
    for variables, name in [([], "fast"), (bfp16, "bfp16")]:
        printed = iron.run([*make, "DEVICE=npu2", *variables, "BUNDLE_FLAGS=-n"]).stdout
        design = json.loads((ROOT / f"manifests/gpt2-npu2-{name}.json").read_text())["families"][0]["design"]
        assert f"-m designs.{design['dataflow']} " in printed and f"_K={design['tile'][1]} " in printed
        assert f"_N={design['tile'][2]} " in printed
    assert "DEVICE=npu2 FORMAT=bfp16" in iron.run([*make, "DEVICE=npu1", *bfp16], status=2).stderr
    assert "FORMAT goes with DEVICE" in iron.run([*make, "MANIFEST=x", *bfp16], status=2).stderr


@pytest.mark.parametrize("toolchain", ["builtin", "iron", "whole_array"])
def test_other_versions_than_the_pinned_ones_are_named(iron, toolchain):
    pins = Path(iron.build("--requirements", toolchain).stdout.strip())
    source, checkout = manifest([(512, 64, 128)], toolchain), iron.root
    warnings = iron.build(source, "--checkout", checkout).stderr
    assert "mlir_aie is 1.0" in warnings and "llvm-aie is 21.0" in warnings and "--install" in warnings
    pinned = dict(line.split("==") for line in pins.read_text().splitlines() if "==" in line)
    edit(iron.site / "mlir_aie-1.0.dist-info/METADATA", "1.0", pinned["mlir_aie"])
    edit(iron.site / "llvm_aie-21.0.dist-info/METADATA", "21.0", pinned["llvm-aie"])
    assert iron.build(source, "--checkout", checkout).stderr == ""


def test_a_missing_xclbinutil_is_named(iron):
    iron.path = str(iron.folder / "tools")
    (iron.mlir_aie / "bin/xclbinutil").unlink()
    assert "aiecc needs xclbinutil" in iron.refusal(BUILTIN)
    write(iron.folder / "tools/xclbinutil", "").chmod(0o755)
    iron.build(BUILTIN)


def test_an_aiecc_without_the_flags_is_refused(iron):
    write(iron.mlir_aie / "bin/lacking.txt", "--get-xclbin --no-progress")
    message = iron.refusal(manifest())
    assert "no --get-xclbin, --no-progress" in message and "--install builtin" in message
    write(iron.mlir_aie / "bin/aiecc", "#!/bin/sh\necho GLIBC_2.35 not found; exit 1")
    assert "does not run (GLIBC_2.35 not found)" in iron.refusal(BUILTIN)


def test_builtin_refuses_an_api_or_a_kernel_that_would_not_do(iron):
    assert "rounding is floor" in iron.refusal(
        BUILTIN | {"device": "npu2", "format": "bfp16", "rounding": "floor"}
    )
    edit(iron.kernels / "aie2p/mm.cc", "conv_even", "")
    assert "rounds down" in iron.refusal(BUILTIN | {"device": "npu2", "format": "bfp16"})
    write(iron.site / "aie/iron/__init__.py", "")
    message = iron.refusal(BUILTIN)
    assert "cannot import name" in message and "--install builtin" in message


def test_sixteen_rows_are_refused_where_they_come_out_wrong(iron):
    old_loop = " AIE_LOOP_MIN_ITERATION_COUNT(2) DIM_M"
    edit(iron.kernels / "aie2/mm.cc", "DIM_M", old_loop)
    assert "issue 2793" in iron.refusal(manifest(toolchain="builtin", design=SIXTEEN_ROWS))
    edit(iron.site / "mlir_aie-1.0.dist-info/METADATA", "1.0", "0.0.1.2026033104+e4f35d6")
    assert "issue 2793" in iron.refusal(manifest(design=SIXTEEN_ROWS))
    iron.build(manifest(design=SIXTEEN_ROWS, device="npu2"))
    iron.build(manifest())
    edit(iron.site / "mlir_aie-1.0.dist-info/METADATA", "0.0.1.2026033104+e4f35d6", "1.4.2")
    edit(iron.kernels / "aie2/mm.cc", "DIM_M", "outer_iters DIM_M")
    iron.build(manifest(toolchain="builtin", design=SIXTEEN_ROWS))
