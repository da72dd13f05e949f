"""The command xdna-gemm-iron."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from .build import build, dry_run
from .errors import BuildError, InputError
from .manifest import FILE_NAME, TOOLCHAINS, read_manifest
from .preflight import requirements_file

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
        "--requirements",
        choices=TOOLCHAINS,
        metavar="TOOLCHAIN",
        help=f"print the path of the pinned requirements, for `pip install -r`: {', '.join(TOOLCHAINS)}",
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="DIR",
        help="the bundle's folder (default: its own for a file named manifest.json, or else ./bundle)",
    )
    parser.add_argument(
        "--checkout",
        type=Path,
        metavar="DIR",
        help="the clone of amd/IRON for iron (default: the installed one), or of mlir-aie for whole_array",
    )
    parser.add_argument("-n", "--dry-run", action="store_true", help="print the commands and write nothing")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    if options.requirements:
        print(requirements_file(options.requirements))
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        manifest = read_manifest(options.manifest)
        folder = options.out or (manifest.path.parent if manifest.path.name == FILE_NAME else Path("bundle"))
        (dry_run if options.dry_run else build)(manifest, folder, options.checkout)
    except (BuildError, InputError, OSError) as error:
        print(f"{_PROGRAM}: {error}", file=sys.stderr)
        return 1 if isinstance(error, BuildError) else 2
    except KeyboardInterrupt:
        print(f"{_PROGRAM}: interrupted; the same command goes on from here", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0
