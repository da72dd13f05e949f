"""A job is a plain value: commands that turn an empty folder into an xclbin, a stream, or both."""

import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .errors import BuildError
from .install import run_tool
from .manifest import Family, Shape

# What the commands call their outputs.
XCLBIN = "gemm.xclbin"
STREAM = "insts.bin"
MLIR = "gemm.mlir"

_QUOTED_OUTPUT_LINES = 40


@dataclass(frozen=True)
class Job:
    family: Family
    launch: Shape | None  # None for an xclbin that serves every launch
    commands: list[list[str]]
    outputs: list[str]
    inputs: dict[str, str] = field(default_factory=dict)  # files to write first, by name

    def __str__(self) -> str:
        return f"{self.family.name} {self.launch or 'xclbin'}"


def run_job(job: Job) -> dict[str, bytes]:
    """Returns each output's contents. The compilers never see the bundle's folder."""
    with _work_folder() as folder:
        for name, text in job.inputs.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        for command in job.commands:
            _run_command(job, command, folder)
        return {name: _read_output(job, folder / name) for name in job.outputs}


@contextmanager
def _work_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="xdna-gemm-iron-"))
    try:
        yield folder
    except BuildError as error:
        raise BuildError(f"{error}\nIts files are in {folder}") from None
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder)


def _run_command(job: Job, command: list[str], folder: Path) -> None:
    result = run_tool(command, folder)
    if result.returncode != 0:
        heading = f"{job}: this command ended with status {result.returncode}:"
        tail = result.stdout.splitlines()[-_QUOTED_OUTPUT_LINES:]
        raise BuildError("\n".join([heading, f"  {shlex.join(command)}", *tail]))


def _read_output(job: Job, path: Path) -> bytes:
    data = path.read_bytes() if path.is_file() else b""
    if path.name == XCLBIN:
        well_formed = data.startswith(b"xclbin2\0")
    else:  # the fourth word of a stream is its length in bytes
        well_formed = len(data) >= 16 and int.from_bytes(data[12:16], "little") == len(data)
    if not well_formed:
        raise BuildError(f"{job}: the compiler reported success, but {path.name} is missing or malformed")
    return data
