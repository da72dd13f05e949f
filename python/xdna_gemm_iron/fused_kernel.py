"""amd/IRON's fused kernel, which no wheel of our mlir-aie has: where it comes from, and its macros."""

import hashlib
import http.client
import os
import sys
import urllib.request
from pathlib import Path
from typing import NamedTuple

from . import kernel
from .bundle import replace_file
from .errors import InputError
from .install import Install
from .manifest import Design


class Pin(NamedTuple):
    commit: str
    sha256: str


SOURCE, HEADER = "mm_fused.cc", "mm_fused_mmul.h"
URL = "https://raw.githubusercontent.com/amd/IRON/{commit}/aie_kernels/generic/{name}"
# Later versions of the source hold an epilogue, which needs more files and which we do not call.
PINS = {
    SOURCE: Pin(
        "1504a9acc5ce0188603e791f4b7eedec0f9634e7",
        "6b014b6e8e6c2abad4f069e6b55a1c80c9fe00e8cbb855d880e315237d9cc7f0",
    ),
    HEADER: Pin(
        "5926b930d5b35471cd9047b8b724ad966033407d",
        "39382d999e5b0c1cfe3869e8cc39415304416f3f336e5235eeb08749c4e4b20a",
    ),
}

# In a job's folder. The header looks for a file in "..", which must not be the shared temporary folder.
_FOLDER = "kernel"
_BAND_ROWS = 32
_ENTRY_POINTS = ("mm_fused_acc_init", "mm_fused_k_step")
_MAX_FILE_BYTES = 1 << 20
_TIMEOUT_SECONDS = 30
_GIVE_THEM = f"give a folder with {SOURCE} and {HEADER} as --kernel PATH, or to `make bundle` as KERNEL=PATH"


def macros(design: Design) -> list[str]:
    """Its TILE_K enters only an assertion, so that K may be any multiple of CT_K."""
    m, k, n = design.tile
    sizes = {"TILE_M": m, "TILE_MA": _BAND_ROWS, "TILE_K": k, "CT_K": k, "TILE_N": n, "R": 8, "S": 8, "T": 8}
    return [
        *(f"MM_FUSED_{name}={size}" for name, size in sizes.items()),
        "MM_FUSED_BFP16_B",
        "ROUND_CONV_EVEN",
    ]


def compile_command(install: Install, design: Design) -> list[str]:
    """It includes zero.cc and ../aie_kernel_utils.h, which the wheel has."""
    definitions = [*macros(design), *kernel.WHEEL_MACROS, kernel.BFP16_MACRO]
    return kernel.compile_command(
        install, Path(_FOLDER, SOURCE), design, definitions, _includes(install, design)
    )


def prepare(design: Design, install: Install, remedy: str) -> dict[str, str]:
    """Returns the kernel's files, checked, by their names in a job's folder. `remedy` repairs the install."""
    if not (zero := _includes(install, design) / "zero.cc").is_file():
        raise InputError(f"there is no {zero}, which the fused kernel includes; {remedy}")
    files = _given(install.kernel) if install.kernel else {name: _pinned(name) for name in PINS}
    texts = {f"{_FOLDER}/{name}": data.decode(errors="replace") for name, data in files.items()}
    kernel.check_mentions(
        str(install.kernel or SOURCE),
        "\n".join(texts.values()),
        [*macros(design), *_ENTRY_POINTS],
        f"leave the kernel out to download the pinned one, or {_GIVE_THEM}",
    )
    return texts


def _includes(install: Install, design: Design) -> Path:
    return kernel.folder_in_wheel(install) / design.architecture


def _given(path: Path) -> dict[str, bytes]:
    """From a folder that holds both files, or from the source under any name, with the header beside it."""
    source = path / SOURCE if path.is_dir() else path
    files = {}
    for name, file in {SOURCE: source, HEADER: source.parent / HEADER}.items():
        if not file.is_file() or file.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"there is no kernel file {file}; {_GIVE_THEM}")
        files[name] = file.read_bytes()
        if not _is_pinned(name, files[name]):
            print(f"warning: {file} is not the pinned file, {_url(name)}", file=sys.stderr)
    return files


def _pinned(name: str) -> bytes:
    """Downloads it once, so that later builds need no network."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xdna-gemm/kernels"
    copy = cache / PINS[name].sha256
    if copy.is_file() and _is_pinned(name, data := copy.read_bytes()):
        return data
    data = _download(name)
    cache.mkdir(parents=True, exist_ok=True)
    replace_file(copy, data)
    return data


def _download(name: str) -> bytes:
    url = _url(name)
    print(f"downloading {url}", flush=True)
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            data: bytes = response.read(_MAX_FILE_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"cannot download the fused kernel from {url} ({error}); check the network, or {_GIVE_THEM}"
        ) from None
    if not _is_pinned(name, data):
        raise InputError(
            f"{url} is not the pinned file: its SHA-256 is {hashlib.sha256(data).hexdigest()}, and should be "
            f"{PINS[name].sha256}. A proxy or a sign-in page may have answered; try another network, or "
            f"{_GIVE_THEM}"
        )
    return data


def _url(name: str) -> str:
    return URL.format(commit=PINS[name].commit, name=name)


def _is_pinned(name: str, data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == PINS[name].sha256
