"""This package's own designs, in designs/: one xclbin for a family, and a stream for each launch shape."""

import json
import sys
from pathlib import Path

from . import fused_kernel, kernel
from .errors import InputError
from .install import Install, run_tool
from .job import MLIR, STREAM, XCLBIN, Job
from .manifest import Design, Family, Shape
from .pins import how_to_install

REARMS_BARRIER = True

_DESIGNS = Path(__file__).with_name("designs")
_SPEC = "spec.json"  # in a job's folder
_IMPORT = "import sys; sys.path.append(sys.argv[1]); __import__(sys.argv[2])"

# Which of the kernel's instructions each format uses.
_VMACS = {("npu1", "bf16"): (4, 8, 4), ("npu2", "bf16"): (4, 8, 8), ("npu2", "bfp16"): (8, 8, 8)}


def default_checkout() -> Path:
    """It needs none."""
    return _DESIGNS


def sources(install: Install) -> list[Path]:
    return [kernel.folder_in_wheel(install)]


def check_family(family: Family) -> None:
    if family.design.rounding == "floor":
        raise InputError(
            f'builtin cannot build the family "{family.name}": rounding is floor, and its kernel always '
            "rounds ties to even; use that rounding, or build the files elsewhere for `xdna-gemm bundle`"
        )


def prepare(design: Design, install: Install) -> dict[str, str]:
    """Checks the install, and returns those of the kernel's files that it lacks."""
    remedy = how_to_install("builtin")
    imported = run_tool([sys.executable, "-c", _IMPORT, str(_DESIGNS.parent), _module(design)])
    if imported.returncode != 0:
        cause = imported.stdout.strip().rpartition("\n")[2]
        raise InputError(f"this mlir_aie lacks what the design uses ({cause}); {remedy}")
    if design.dataflow == "fused":
        return fused_kernel.prepare(design, install, remedy)
    folder = kernel.folder_in_wheel(install)
    kernel.check_macros(kernel.source(folder, design), kernel.macros(design), remedy)
    kernel.check_rounds_to_even(folder, design, remedy)
    kernel.check_known_faults(folder, design)
    return {}


def jobs(family: Family, install: Install, inputs: dict[str, str]) -> list[Job]:
    design = family.design
    generate = [sys.executable, "-m", _module(design), _SPEC, MLIR]
    compile_kernel = _compile_command(install, design)
    aiecc = [str(install.aiecc), "--no-progress", "--dynamic-objFifos"]
    link = [*aiecc, f"--peano={install.peano}", "--get-xclbin", f"--xclbin-name={XCLBIN}", MLIR]
    lower = [*aiecc, "--get-npu-insts", f"--npu-insts-name={STREAM}", MLIR]

    def files(launch: Shape) -> dict[str, str]:
        return _scripts(design) | {_SPEC: _spec(design, launch)}

    # Only the stream depends on the shape. A fixed one keeps the xclbin when the problems change.
    return [
        Job(family, None, [generate, compile_kernel, link], [XCLBIN], files(design.block) | inputs),
        *(Job(family, launch, [generate, lower], [STREAM], files(launch)) for launch in family.launches),
    ]


def _module(design: Design) -> str:
    return f"{_DESIGNS.name}.{design.dataflow}"


def _scripts(design: Design) -> dict[str, str]:
    names = ("__init__.py", "common.py", f"{design.dataflow}.py")
    return {f"{_DESIGNS.name}/{name}": (_DESIGNS / name).read_text(encoding="utf-8") for name in names}


def _compile_command(install: Install, design: Design) -> list[str]:
    if design.dataflow == "fused":
        return fused_kernel.compile_command(install, design)
    source = kernel.source(kernel.folder_in_wheel(install), design)
    return kernel.compile_command(install, source, design, kernel.macros(design, *kernel.WHEEL_MACROS))


def _spec(design: Design, launch: Shape) -> str:
    """The fields of designs.common.Spec."""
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
