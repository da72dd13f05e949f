"""What is asked of an install before anything is compiled. Each refusal names its fix."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from .errors import InputError
from .install import Install, NotInstalledError, run_tool
from .job import Job
from .pins import how_to_install

_XRT_TOOLS = Path("/opt/xilinx/xrt/bin")


def check_xclbinutil(install: Install) -> None:
    """Without it some versions of aiecc write no xclbin, and still report success."""
    places = os.pathsep.join([str(install.aiecc.parent), *os.get_exec_path()])
    if shutil.which(os.environ.get("AIE_XCLBINUTIL") or "xclbinutil", path=places):
        return
    fix = (
        f"run `source {_XRT_TOOLS.parent}/setup.sh`"
        if (_XRT_TOOLS / "xclbinutil").exists()
        else "install XRT's tools (libxrt-utils on Debian and Ubuntu, xrt on Arch)"
    )
    raise NotInstalledError(f"aiecc needs xclbinutil to write an xclbin, and it is not on PATH; {fix}")


def check_aiecc_flags(install: Install, jobs: Iterable[Job], toolchain: str) -> None:
    """aiecc's --help leaves some flags out. Given the real ones, it complains before it acts on --version."""
    commands = {
        tuple(command[:-1]) for job in jobs for command in job.commands if command[0] == str(install.aiecc)
    }
    unknown: set[str] = set()
    for command in sorted(commands):
        result = run_tool([*command, "--version"])
        refused = re.findall(
            r"(?:Unknown command line argument|unknown output selector) '([^'=]+)", result.stdout
        )
        if result.returncode != 0 and not refused:
            cause = result.stdout.strip().rpartition("\n")[2]
            raise InputError(f"{install.aiecc} does not run ({cause}); {how_to_install(toolchain)}")
        unknown.update(refused)
    if unknown:
        raise InputError(
            f"this aiecc has no {', '.join(sorted(unknown))}, so it is not the version that the toolchain "
            f"{toolchain} needs; {how_to_install(toolchain)}"
        )
