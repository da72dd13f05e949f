"""`make test-peers` puts the build's python/ folder on PYTHONPATH, and sets the variables read here."""

import os
import subprocess
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def command():
    program = Path(os.environ.get("XDNA_GEMM_BUILD_DIR", ROOT / "build")).absolute() / "bin/xdna-gemm"
    return lambda *arguments: subprocess.run(
        [program, *arguments], capture_output=True, text=True, check=False
    )


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
