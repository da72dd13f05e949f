"""Finds the compilers in this Python environment, and tells one install from another. It only reads."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from .errors import InputError

# Importing `aie` loads native libraries and may print, so another process does it.
_PROBE_MARK = "folders: "
_PROBE = (
    "import json, aie.utils.config as c; "
    f"print({_PROBE_MARK!r} + json.dumps([str(c.root_path()), str(c.peano_install_dir())]))"
)
# With these, mlir-aie would use a compiler or kernels other than the ones that were hashed.
_IGNORED_VARIABLES = ("AIECC_PATH", "MLIR_AIE_KERNEL_SOURCES")


class NotInstalledError(InputError):
    pass


@dataclass(frozen=True)
class Install:
    mlir_aie: Path
    peano: Path
    checkout: Path  # of the repository that holds the design
    kernel: Path | None = None  # the user's copy of the fused kernel

    @property
    def aiecc(self) -> Path:
        return self.mlir_aie / "bin/aiecc"

    @property
    def clang(self) -> Path:
        return self.peano / "bin/clang++"

    def version(self, sources: Iterable[Path]) -> str:
        """Changes with the compilers, and with any of the files and folders in `sources`."""
        packages = ", ".join(f"{name} {package_version(name)}" for name in ("mlir_aie", "llvm-aie"))
        return f"{packages}, files {_digest([self.aiecc, self.clang, *sources])[:16]}"


# For a dry run on a machine without the compilers.
PLACEHOLDER = Install(Path("MLIR_AIE"), Path("PEANO"), Path("CHECKOUT"))


def run_tool(command: Sequence[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Both of its output streams end up in `stdout`."""
    kept = {name: value for name, value in os.environ.items() if name not in _IGNORED_VARIABLES}
    return subprocess.run(
        command,
        cwd=folder,
        env=kept | {"PYTHONDONTWRITEBYTECODE": "1"},  # no __pycache__ in the user's install
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def find_compilers(remedy: str) -> tuple[Path, Path]:
    """The folders of mlir-aie and of Peano."""
    probe = run_tool([sys.executable, "-c", _PROBE])
    if probe.returncode != 0:
        cause = probe.stdout.strip().rpartition("\n")[2]
        raise NotInstalledError(
            f"{sys.executable} has no working mlir_aie and llvm-aie ({cause}); "
            f"activate the environment that holds them, or {remedy}"
        )
    mlir_aie, peano = json.loads(probe.stdout.rpartition(_PROBE_MARK)[2].partition("\n")[0])
    return Path(mlir_aie).absolute(), Path(peano).absolute()


def package_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "unversioned"  # built from source


def _digest(roots: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for root in roots:
        if not root.exists():
            raise InputError(f"the install lacks {root}; docs/bundles.md says which versions to install")
        for path in sorted(filter(Path.is_file, [root, *root.rglob("*")])):
            digest.update(os.fsencode(f"{path.relative_to(root)}\0{path.stat().st_size}\0"))
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
    return digest.hexdigest()
