"""Starts the two programs, which a wheel keeps beside the library that they link."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that
    os.environ.setdefault("XDNA_FINETUNE_PYTHON", sys.executable)  # for its helper
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def gemm() -> NoReturn:
    _become("xdna-gemm")


def finetune() -> NoReturn:
    _become("xdna-finetune")
