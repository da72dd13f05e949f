"""The command xdna-gemm-iron."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from .build import build, dry_run
from .errors import BuildError, InputError
from .manifest import FILE_NAME, TOOLCHAINS, read_manifest
from .pins import install_compilers, python_trouble, requirements_file

_PROGRAM = "xdna-gemm-iron"


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM,
        description="Compiles a manifest into a bundle for the NPU. Run it in mlir-aie's environment.",
        epilog="Exit status: 0 done, 1 a compiler failed, 2 bad usage or input.",
    )
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument(
        "manifest", type=Path, nargs="?", help="from `xdna-gemm manifest`, or a folder that holds one"
    )
    subject.add_argument(
        "--install",
        nargs="?",
        const="builtin",
        choices=TOOLCHAINS,
        metavar="TOOLCHAIN",
        help="install the pinned compilers into this environment (default: builtin's)",
    )
    subject.add_argument(
        "--requirements",
        choices=TOOLCHAINS,
        metavar="TOOLCHAIN",
        help="print the path of the pinned requirements, for `pip install -r`: builtin or whole_array",
    )
    parser.add_argument(
        "--wheel",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="for --install: a wheel of mlir_aie or llvm-aie, or a folder of them, in place of a download",
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="DIR",
        help="the bundle's folder (default: its own for a file named manifest.json, or else ./bundle)",
    )
    parser.add_argument("--checkout", type=Path, metavar="DIR", help="the clone of mlir-aie, for whole_array")
    parser.add_argument(
        "--kernel",
        type=Path,
        metavar="PATH",
        help="for the fused dataflow: amd/IRON's mm_fused.cc, or its folder, in place of a download",
    )
    parser.add_argument("-n", "--dry-run", action="store_true", help="print the commands and write nothing")
    options = parser.parse_args(arguments)
    if options.wheel and not options.install:
        parser.error("--wheel goes with --install")
    if options.install and options.dry_run:
        parser.error("--install has no dry run; --requirements names what it installs")
    return options


def _run(options: argparse.Namespace) -> None:
    if options.install:
        install_compilers(TOOLCHAINS[options.install], options.wheel)
    elif options.requirements:
        if trouble := python_trouble():  # the caller's pip may be another Python's
            print(f"warning: {trouble}", file=sys.stderr)
        print(requirements_file(TOOLCHAINS[options.requirements]))
    else:
        manifest = read_manifest(options.manifest)
        if manifest.document["toolchain"]["name"] != manifest.toolchain:
            print(f"{manifest.toolchain} builds this manifest, and needs no clone of amd/IRON")
        folder = options.out or (manifest.path.parent if manifest.path.name == FILE_NAME else Path("bundle"))
        (dry_run if options.dry_run else build)(manifest, folder, options.checkout, options.kernel)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        _run(options)
    except (BuildError, InputError, OSError) as error:
        print(f"{_PROGRAM}: {error}", file=sys.stderr)
        return 1 if isinstance(error, BuildError) else 2
    except KeyboardInterrupt:
        print(f"{_PROGRAM}: interrupted; the same command goes on from here", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0
