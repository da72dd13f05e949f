"""How Peano compiles a core's kernel, and which copies of mlir-aie's mm.cc get a design wrong."""

import re
from collections.abc import Iterable
from pathlib import Path

from .errors import InputError
from .install import Install, package_version
from .manifest import Design

OBJECT = "mm.o"  # in a job's folder
BFP16_MACRO = "AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"
# As mlir-aie's own builds pass them. The second keeps aie_api from including a header that only Vitis has.
WHEEL_MACROS = ("NDEBUG", "__AIE_API_AIE_ADF_HPP__")

_IN_WHEEL = "include/aie_kernels"
_BFP16_SOURCES = ("aie2p/mm.cc", "linalg/mm_aie2p.h")  # upstream moved it
_SILENCED_WARNINGS = (
    "parentheses",
    "attributes",
    "macro-redefined",
    "empty-body",
    "missing-template-arg-list-after-template-kw",
)


def folder_in_wheel(install: Install) -> Path:
    return install.mlir_aie / _IN_WHEEL


def source(folder: Path, design: Design) -> Path:
    return folder / design.architecture / "mm.cc"


def macros(design: Design, *extra: str) -> list[str]:
    return [
        *(f"DIM_{axis}={size}" for axis, size in zip("MKN", design.tile, strict=True)),
        "bf16_f32_ONLY",
        *extra,
        *([BFP16_MACRO] if design.format == "bfp16" else []),
        *(["B_COL_MAJ"] if design.b_layout == "col" else []),
    ]


def compile_command(
    install: Install, path: Path, design: Design, definitions: Iterable[str], *includes: Path
) -> list[str]:
    return [
        *(str(install.clang), "-O2", "-std=c++20", f"--target={design.architecture}-none-unknown-elf"),
        *(f"-Wno-{warning}" for warning in _SILENCED_WARNINGS),
        f"-I{install.mlir_aie / 'include'}",
        f"-I{install.mlir_aie / 'aie_runtime_lib' / design.architecture.upper()}",
        *(f"-I{folder}" for folder in includes),
        *(f"-D{macro}" for macro in definitions),
        *("-c", str(path), "-o", OBJECT),
    ]


def check_macros(path: Path, definitions: Iterable[str], remedy: str) -> None:
    if not path.is_file():
        raise InputError(f"there is no kernel {path}; {remedy}")
    check_mentions(str(path), _text(path), definitions, remedy)


def check_mentions(kernel: str, text: str, definitions: Iterable[str], remedy: str) -> None:
    """A macro that the kernel has never heard of would give wrong results and no error."""
    words = set(re.findall(r"\w+", text))
    for name in (macro.partition("=")[0] for macro in definitions):
        if name not in words:
            raise InputError(f"{kernel} is not the expected kernel: it ignores {name}; {remedy}")


def check_rounds_to_even(folder: Path, design: Design, remedy: str) -> None:
    if design.format == "bfp16" and not any("conv_even" in _text(folder / name) for name in _BFP16_SOURCES):
        raise InputError(f"rounding is ties_to_even, but the kernel in {folder} rounds down; {remedy}")


def check_known_faults(folder: Path, design: Design) -> None:
    """npu1's older kernels promise Peano two turns of a loop that a tile of 16 rows takes once."""
    if design.architecture != "aie2" or design.tile.m != 16:
        return
    text = _text(source(folder, design))
    nightly = re.match(r"0\.0\.1\.(\d{8})", package_version("mlir_aie"))
    is_old_wheel = nightly is not None and nightly[1] <= "20260513"
    if is_old_wheel or ("AIE_LOOP_MIN_ITERATION_COUNT(2)" in text and "outer_iters" not in text):
        raise InputError(
            f"this install gives wrong results on {design.device} for tiles of 16 rows, as {design.tile} is "
            "(mlir-aie issue 2793); use a tile of 32 rows or more and no --narrow, or the toolchain builtin "
            "with its pinned compilers"
        )


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
