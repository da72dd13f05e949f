"""What is asked of an install before anything is compiled. Each refusal names its fix."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from .errors import InputError
from .install import Install, NotInstalledError, package_version, run_tool
from .job import Job

_XRT_TOOLS = Path("/opt/xilinx/xrt/bin")


def requirements_file(toolchain: str) -> Path:
    return Path(__file__).parent / "requirements" / f"{toolchain}.txt"


def how_to_install(toolchain: str) -> str:
    command = shlex.join(["pip", "install", "-r", str(requirements_file(toolchain))])
    return f"run `{command}` in a virtual environment, and build from there"


def warn_of_other_versions(toolchain: str) -> None:
    """Another version may well work, and the checks below catch most that do not."""
    for name, pinned in re.findall(r"^(\S+)==(\S+)$", requirements_file(toolchain).read_text("utf-8"), re.M):
        if (found := package_version(name)) != pinned:
            print(
                f"warning: {name} is {found}, and the toolchain {toolchain} is written for {pinned}. "
                f"If the build fails, {how_to_install(toolchain)}.",
                file=sys.stderr,
            )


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
        other_way = "" if toolchain == "builtin" else "; or write the manifest with --toolchain builtin"
        raise InputError(
            f"this aiecc has no {', '.join(sorted(unknown))}, so it is not the version that the toolchain "
            f"{toolchain} needs; {how_to_install(toolchain)}{other_way}"
        )
