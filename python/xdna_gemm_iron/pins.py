"""The pinned compilers, and installing them. A Python too old for the rest can import this."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from .errors import BuildError, InputError
from .install import package_version, run_tool

_PYTHONS = ((3, 11), (3, 14))  # the first and last that upstream builds wheels for
_QUOTED_OUTPUT_LINES = 10


def requirements_file(toolchain: str) -> Path:
    return Path(__file__).parent / "requirements" / f"{toolchain}.txt"


def _pins(toolchain: str) -> list[tuple[str, str, str]]:
    """Each compiler's release page, name and version."""
    return re.findall(
        r"^--find-links (\S+)\n(\S+)==(\S+)$", requirements_file(toolchain).read_text("utf-8"), re.M
    )


def python_trouble() -> str | None:
    first, last = _PYTHONS
    if first <= sys.version_info[:2] <= last:
        return None
    this, oldest, newest = (f"{version[0]}.{version[1]}" for version in (sys.version_info, first, last))
    return (
        f"the compilers' wheels are for Python {oldest} to {newest}, and this is {this}: use an environment "
        f"from `python{newest} -m venv`, or give `make bundle` VENV_PYTHON=python{newest}"
    )


def how_to_install(toolchain: str) -> str:
    return (
        python_trouble()
        or f"run `xdna-gemm-iron --install {toolchain}` in a virtual environment, and build from there"
    )


def warn_of_other_versions(toolchain: str) -> None:
    """Another version may well work, and the checks on an install catch most that do not."""
    for _, name, pinned in _pins(toolchain):
        if (found := package_version(name)) != pinned:
            print(
                f"warning: {name} is {found}, and the toolchain {toolchain} is written for {pinned}. "
                f"If the build fails, {how_to_install(toolchain)}.",
                file=sys.stderr,
            )


def install_compilers(toolchain: str, local: Sequence[Path]) -> None:
    """Into this environment. A local wheel, of any version, takes the place of its package's pin."""
    pins = _pins(toolchain)
    wheels = dict(_local_wheels(local, [name for _, name, _ in pins]))
    if "mlir_aie" not in wheels and (trouble := python_trouble()):  # Peano's wheel suits any Python
        raise InputError(trouble)
    command = [sys.executable, "-m", "pip", "install"]
    for page, name, version in pins:
        command += [str(wheels[name])] if name in wheels else [f"--find-links={page}", f"{name}=={version}"]
    print("installing the compilers, which may take minutes", flush=True)
    pip = run_tool(command)
    if pip.returncode == 0:
        return
    for page, name, version in pins:
        if re.search(f"No matching distribution found for {re.sub('[-_]', '[-_]', name)}==", pip.stdout):
            cause = (
                f"{page} could not be reached: check the network, or download it elsewhere"
                if "Retrying" in pip.stdout
                else f"{page} has none for this machine. Upstream moves or deletes older builds: "
                "look among its other releases"
            )
            raise InputError(
                f"cannot install {name} {version}, because {cause}. Give a downloaded wheel "
                "with --wheel PATH, or to `make bundle` as WHEELS=PATH"
            )
    raise BuildError(
        "\n".join(["pip could not install the compilers:", *pip.stdout.splitlines()[-_QUOTED_OUTPUT_LINES:]])
    )


def _local_wheels(paths: Sequence[Path], packages: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """By package. Each path is a wheel, or a folder that holds some."""
    seen = set()
    for path in paths:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        found = [
            (name, file)
            for name in packages
            for file in files
            if file.is_file() and file.match(f"{name.replace('-', '_')}-*.whl")
        ]
        if not found:
            raise InputError(
                f"there is no wheel of {' or '.join(packages)} at {path}; keep upstream's file names"
            )
        for name, file in found:
            if name in seen:
                raise InputError(f"{file} is a second wheel of {name}; give only one")
            seen.add(name)
            yield name, file.absolute()
