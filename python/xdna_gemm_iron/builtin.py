"""This package's own design, array_design.py: one xclbin for a family, and a stream for each launch shape."""

import json
import sys
from pathlib import Path

from . import kernel
from .errors import InputError
from .install import Install, run_tool
from .job import MLIR, STREAM, XCLBIN, Job
from .manifest import Design, Family, Shape
from .pins import how_to_install

REARMS_BARRIER = True

_DESIGN = Path(__file__).with_name("array_design.py")
_SPEC = "spec.json"  # in a job's folder

# Which of the kernel's instructions each format uses.
_VMACS = {("npu1", "bf16"): (4, 8, 4), ("npu2", "bf16"): (4, 8, 8), ("npu2", "bfp16"): (8, 8, 8)}
# As mlir-aie's own builds pass them. The second keeps aie_api from including a header that only Vitis has.
_WHEEL_MACROS = ("NDEBUG", "__AIE_API_AIE_ADF_HPP__")


def default_checkout() -> Path:
    """It needs none."""
    return _DESIGN.parent


def sources(install: Install) -> list[Path]:
    return [kernel.folder_in_wheel(install)]


def check_family(family: Family) -> None:
    if family.design.rounding == "floor":
        raise InputError(
            f'builtin cannot build the family "{family.name}": rounding is floor, and its kernel always '
            "rounds ties to even; use that rounding, or build the files elsewhere for `xdna-gemm bundle`"
        )


def prepare(design: Design, install: Install) -> dict[str, str]:
    """Checks the install, and returns a copy of the design."""
    remedy = how_to_install("builtin")
    imported = run_tool(
        [sys.executable, "-c", "import runpy, sys; runpy.run_path(sys.argv[1])", str(_DESIGN)]
    )
    if imported.returncode != 0:
        cause = imported.stdout.strip().rpartition("\n")[2]
        raise InputError(f"this mlir_aie lacks what the design uses ({cause}); {remedy}")
    folder = kernel.folder_in_wheel(install)
    kernel.check_macros(kernel.source(folder, design), kernel.macros(design), remedy)
    kernel.check_rounds_to_even(folder, design, remedy)
    kernel.check_known_faults(folder, design)
    return design_files()


def design_files() -> dict[str, str]:
    return {_DESIGN.name: _DESIGN.read_text(encoding="utf-8")}


def jobs(family: Family, install: Install, inputs: dict[str, str]) -> list[Job]:
    design = family.design
    generate = [sys.executable, _DESIGN.name, _SPEC, MLIR]
    source = kernel.source(kernel.folder_in_wheel(install), design)
    compile_kernel = kernel.compile_command(install, source, design, kernel.macros(design, *_WHEEL_MACROS))
    aiecc = [str(install.aiecc), "--no-progress", "--dynamic-objFifos"]
    link = [*aiecc, f"--peano={install.peano}", "--get-xclbin", f"--xclbin-name={XCLBIN}", MLIR]
    lower = [*aiecc, "--get-npu-insts", f"--npu-insts-name={STREAM}", MLIR]

    def files(launch: Shape) -> dict[str, str]:
        return inputs | {_SPEC: _spec(design, launch)}

    # Only the stream depends on the shape. A fixed one keeps the xclbin when the problems change.
    return [
        Job(family, None, [generate, compile_kernel, link], [XCLBIN], files(design.block)),
        *(Job(family, launch, [generate, lower], [STREAM], files(launch)) for launch in family.launches),
    ]


def _spec(design: Design, launch: Shape) -> str:
    """The fields of array_design.Spec."""
    return json.dumps(
        {
            "device": design.device,
            "columns": design.columns,
            "tile": design.tile,
            "vmac": _VMACS[design.device, design.format],
            "b_layout": design.b_layout,
            "c_buffers": design.c_buffers,
            "kernel_object": kernel.OBJECT,
            "launch": launch,
        }
    )
