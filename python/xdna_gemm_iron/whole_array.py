"""mlir-aie's whole_array example, unchanged: an xclbin and a stream for each launch shape."""

import sys
from pathlib import Path

from . import kernel
from .errors import InputError
from .install import Install
from .job import STREAM, XCLBIN, Job
from .manifest import Design, Family, Shape
from .script import Script

REARMS_BARRIER = False  # its loop counts are compiled in

_REMEDY = "use a checkout of mlir-aie from August 2026 or later, with the mlir_aie package of that version"
_DESIGN = "programming_examples/basic/matrix_multiplication/whole_array/whole_array.py"
_DEVICE_NAMES = {"npu1": "npu", "npu2": "npu2"}


def default_checkout() -> Path:
    raise InputError("whole_array is not part of the mlir_aie package; name mlir-aie's clone with --checkout")


def sources(install: Install) -> list[Path]:
    return [install.checkout / _DESIGN, kernel.folder_in_wheel(install)]


def check_family(family: Family) -> None:
    design = family.design
    refusal = f'whole_array cannot build the family "{family.name}"'
    if design.dataflow != "plain":
        raise InputError(f"{refusal}: its dataflow is {design.dataflow}; use the toolchain builtin")
    if design.c_buffers != 2:
        raise InputError(f"{refusal}: c_buffers is 1, and it always has 2; use the toolchain builtin")
    if design.format == "bfp16" and design.rounding == "floor":
        raise InputError(f"{refusal}: rounding is floor, which it cannot select; use ties_to_even")
    for launch in family.launches:
        if launch.m % (2 * design.block.m):
            raise InputError(
                f"{refusal}: it moves row blocks in pairs, and the launch {launch} has an odd number; "
                "write the manifest with `xdna-gemm manifest --toolchain whole_array`"
            )


def prepare(design: Design, install: Install) -> dict[str, str]:
    """Checks the sources. None needs a private copy."""
    script = Script(install.checkout / _DESIGN, _REMEDY)
    script.require_call("add_compile_args")  # which declares --dev, --xclbin-path and --insts-path
    script.require_options(_design_options(design, design.block))
    kernel.check_rounds_to_even(kernel.folder_in_wheel(install), design, _REMEDY)
    kernel.check_known_faults(kernel.folder_in_wheel(install), design)
    return {}


def jobs(family: Family, install: Install, inputs: dict[str, str]) -> list[Job]:
    def command(launch: Shape) -> list[str]:
        return [
            *(sys.executable, str(install.checkout / _DESIGN)),
            *("--dev", _DEVICE_NAMES[family.design.device]),
            *_design_options(family.design, launch),
            *(f"--xclbin-path={XCLBIN}", f"--insts-path={STREAM}"),
        ]

    return [Job(family, launch, [command(launch)], [XCLBIN, STREAM], inputs) for launch in family.launches]


def _design_options(design: Design, launch: Shape) -> list[str]:
    options = {
        **dict(zip(("-M", "-K", "-N"), launch, strict=True)),
        **dict(zip(("-m", "-k", "-n"), design.tile, strict=True)),
        "--n-aie-cols": design.columns,
        "--b-col-maj": int(design.b_layout == "col"),
        "--c-col-maj": 0,
        "--dtype_in": "bf16",
        "--dtype_out": "f32",
        "--emulate-bf16-mmul-with-bfp16": int(design.format == "bfp16"),
        "--use-chess": 0,
    }
    return [str(word) for option in options.items() for word in option]
