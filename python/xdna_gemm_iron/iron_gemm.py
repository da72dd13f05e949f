"""amd/IRON's GEMM: one xclbin for a family, and a stream for each launch shape.

These are the three commands behind upstream's GEMM class. The class itself cannot give f32 output: it
compiles only the kernels with bf16 output, whatever `dtype_out` says.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

from . import kernel
from .errors import InputError
from .install import Install
from .job import MLIR, STREAM, XCLBIN, Job, shape_options
from .manifest import Design, Family, Shape
from .script import Script

REARMS_BARRIER = True

_COMMIT = "367a7dda80d8d58fb140468cb59cdb49e07d3b82"
_REMEDY = f"use a checkout of amd/IRON at commit {_COMMIT}"
_DESIGN = "iron/operators/gemm/design.py"
_KERNELS = "aie_kernels"

# In a job's folder.
_PRIVATE_DESIGN = "design.py"


def default_checkout() -> Path:
    """IRON's requirements.txt installs its checkout in place, as the package `iron`."""
    spec = find_spec("iron")
    if spec is None or not spec.submodule_search_locations:
        raise InputError(f"this environment has no package `iron`; {_REMEDY}, and name it with --checkout")
    return Path(next(iter(spec.submodule_search_locations))).parent


def sources(install: Install) -> list[Path]:
    return [install.checkout / _DESIGN, install.checkout / _KERNELS]


def check_family(family: Family) -> None:
    """This design can do all that a manifest can ask for."""


def prepare(design: Design, install: Install) -> dict[str, str]:
    """Checks the sources, and returns the private copy of the design."""
    script = Script(install.checkout / _DESIGN, _REMEDY)
    script.require_options(_design_options(design, design.block))
    script.rearm_barrier()
    if design.c_buffers == 1:
        script.use_one_c_buffer()
    _check_kernel(design, install)
    return {_PRIVATE_DESIGN: script.text()}


def jobs(family: Family, install: Install, inputs: dict[str, str]) -> list[Job]:
    design = family.design

    def generate(launch: Shape) -> list[str]:
        return [sys.executable, _PRIVATE_DESIGN, *_design_options(design, launch)]

    # Only the stream depends on the shape. A fixed one keeps the xclbin when the problems change.
    any_shape = Shape(*(2 * size for size in design.block))
    link = _aiecc(
        install, "--aie-generate-xclbin", f"--xclbin-name={XCLBIN}", "--xclbin-kernel-name=MLIR_AIE"
    )
    lower = _aiecc(install, "--no-compile", "--aie-generate-npu-insts", f"--npu-insts-name={STREAM}")
    return [
        Job(family, None, [generate(any_shape), _compile_kernel(design, install), link], [XCLBIN], inputs),
        *(Job(family, launch, [generate(launch), lower], [STREAM], inputs) for launch in family.launches),
    ]


def _design_options(design: Design, launch: Shape) -> list[str]:
    return [
        *("--dev", design.device),
        *shape_options(design, launch),
        *(["--emulate-bf16-mmul-with-bfp16"] if design.format == "bfp16" else []),
        *("--archive", kernel.OBJECT),
        *("--output-file-path", MLIR),
    ]


def _kernel_source(design: Design, install: Install) -> Path:
    return kernel.source(install.checkout / _KERNELS, design)


def _rounding_macros(design: Design) -> list[str]:
    return ["ROUND_CONV_EVEN"] if design.rounding == "ties_to_even" else []


def _check_kernel(design: Design, install: Install) -> None:
    rounding = _rounding_macros(design) if design.format == "bfp16" else []  # only bfp16 depends on it
    kernel.check_macros(_kernel_source(design, install), kernel.macros(design, *rounding), _REMEDY)
    kernel.check_known_faults(install.checkout / _KERNELS, design)


def _compile_kernel(design: Design, install: Install) -> list[str]:
    macros = kernel.macros(design, *_rounding_macros(design))
    return kernel.compile_command(install, _kernel_source(design, install), design, macros)


def _aiecc(install: Install, *options: str) -> list[str]:
    peano_alone = ("--no-xchesscc", "--no-xbridge", "--peano", str(install.peano))
    # The cores' loop counts are run-time values, so their FIFOs cannot be unrolled.
    return [
        str(install.aiecc),
        "-j1",
        "--no-compile-host",
        *peano_alone,
        "--dynamic-objFifos",
        *options,
        MLIR,
    ]
