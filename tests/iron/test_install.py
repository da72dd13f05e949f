"""Installing the compilers, with the real pip, from release pages that are local folders."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from iron_stand_in import ROOT, write


def wheel(folder, name, version):
    stem = f"{name.replace('-', '_')}-{version}"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        archive.writestr(
            f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{stem}.dist-info/RECORD", "")
    return path


class Checkout:
    """A copy of the build, whose pins point at pages that hold the pinned wheels."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copy(ROOT / "Makefile", folder)
        shutil.copytree(ROOT / "manifests", folder / "manifests")
        shutil.copytree(ROOT / "python/xdna_gemm_iron", folder / "python/xdna_gemm_iron")
        pins = folder / "python/xdna_gemm_iron/requirements/builtin.txt"
        self.pinned = dict(re.findall(r"^(\S+)==(\S+)$", pins.read_text(), re.M))
        self.wheels = {name: wheel(folder / "page", name, version) for name, version in self.pinned.items()}
        pins.write_text(re.sub(r"https:\S+", (folder / "page").as_uri(), pins.read_text()))

    def run(self, *command, status=0, **variables):
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "MAKE"))
        }
        environment |= {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PYTHONPATH": "python",
        } | variables
        result = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        return result.stderr

    def program(self, *arguments, python=(3, 13), status=0):
        """Runs as that version of Python, and installs into site/."""
        script = (
            "import argparse, dataclasses, importlib.metadata, runpy, subprocess, sys, tempfile; "
            f"sys.version_info = {python}; runpy.run_module('xdna_gemm_iron', run_name='__main__')"
        )
        return self.run(sys.executable, "-c", script, *arguments, status=status, PIP_TARGET="site")

    def installed(self, site="site"):
        return {path.stem for path in self.folder.glob(f"{site}/*_aie-*.dist-info")}


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_the_pinned_wheels_are_installed(checkout):
    checkout.program("--install")
    assert checkout.installed() == {"mlir_aie-1.4.2", f"llvm_aie-{checkout.pinned['llvm-aie']}"}


@pytest.mark.parametrize("minor", [9, 10, 15])
def test_an_unsupported_python_is_named_with_the_fix(checkout, minor):
    for arguments, status in (
        (["--install"], 2),
        (["manifests/gpt2-npu1.json"], 2),
        (["--requirements", "builtin"], 2 if minor == 9 else 0),
    ):
        message = checkout.program(*arguments, python=(3, minor), status=status)
        assert f"Python 3.11 to 3.14, and this is 3.{minor}" in message and "VENV_PYTHON=" in message
    assert not checkout.installed()


def test_a_nightly_that_has_moved_is_named_and_a_local_wheel_replaces_it(checkout):
    checkout.wheels["llvm-aie"].unlink()
    message = checkout.program("--install", status=2)
    assert f"cannot install llvm-aie {checkout.pinned['llvm-aie']}" in message
    assert "moves or deletes" in message and "--wheel" in message and "ERROR" not in message
    checkout.program("--install", "--wheel", wheel(checkout.folder / "mine", "llvm-aie", "21.1"))
    assert checkout.installed() == {"mlir_aie-1.4.2", "llvm_aie-21.1"}


def test_no_network_is_not_blamed_on_upstream(checkout):
    output = "WARNING: Retrying (Retry(total=0))\nERROR: No matching distribution found for mlir-aie==1.4.2"
    write(checkout.folder / "python/pip.py", f"raise SystemExit({output!r})")
    assert "could not be reached" in checkout.program("--install", status=2)


def test_a_wheel_that_cannot_be_used_is_refused(checkout):
    for path in ("absent/llvm_aie-1-py3-none-any.whl", "Makefile", "manifests"):
        assert "there is no wheel" in checkout.program("--install", "--wheel", path, status=2)
    other = wheel(checkout.folder / "mine", "llvm-aie", "21.1")
    assert "second wheel" in checkout.program("--install", "--wheel=page", "--wheel", other, status=2)
    assert "goes with --install" in checkout.program("manifest.json", "--wheel", other, status=2)
    other.write_text("cut short")
    assert other.name in checkout.program("--install", "--wheel", other, status=1)
    assert not checkout.installed()


@pytest.mark.skipif(sys.version_info < (3, 11) or sys.version_info >= (3, 15), reason="the pins refuse it")
def test_make_takes_local_wheels_into_a_new_or_a_finished_environment(checkout):
    checkout.wheels["llvm-aie"].unlink()
    make = ["make", "bundle", "DEVICE=npu2", "BUNDLE_FLAGS=-n", f"VENV_PYTHON={sys.executable}"]
    for version in ("21.1", "21.2"):
        folder = wheel(checkout.folder / f"it's $(false) {version}", "llvm-aie", version).parent
        checkout.run(*make, f"WHEELS={folder}")
        assert checkout.installed(".conda-compiler/lib/*/site-packages") == {
            "mlir_aie-1.4.2",
            f"llvm_aie-{version}",
        }
