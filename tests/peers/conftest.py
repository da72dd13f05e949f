"""What the comparisons with other programs share. `make test-peers` sets these variables."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def build_folder():
    return Path(os.environ.get("XDNA_GEMM_BUILD_DIR", ROOT / "build")).absolute()


def model_folder(variable, name):
    folder = Path(os.environ.get(variable, ROOT / "models" / name)).absolute()
    assert (folder / "config.json").exists(), f"{folder} holds no model: run `make test-peers`"
    return folder


@pytest.fixture(scope="session")
def gpt2_folder():
    return model_folder("XDNA_GEMM_GPT2", "openai-community/gpt2")


@pytest.fixture(scope="session")
def smollm_folder():
    return model_folder("XDNA_GEMM_SMOLLM", "HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def reference_data():
    if not os.environ.get("XDNA_GEMM_REFERENCE_DATA"):
        pytest.skip("XDNA_GEMM_REFERENCE_DATA is not set")
    return Path(os.environ["XDNA_GEMM_REFERENCE_DATA"]).absolute()


@pytest.fixture(scope="session")
def finetune(build_folder):
    """Runs xdna-finetune, which must succeed unless `check` is false."""

    def run(*arguments, check=True):
        command = [build_folder / "bin/xdna-finetune", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, check=False)
        assert not check or result.returncode == 0, result.stderr
        return result

    return run
