"""Lays the tools of stand_in/ out as an IRON install, and runs the build against it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = Path(__file__).parent / "stand_in"
MACROS = "DIM_M DIM_K DIM_N bf16_f32_ONLY B_COL_MAJ"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def manifest(launches=((256, 64, 128), (512, 128, 256)), toolchain="builtin", design=None, **fields):
    """Only what the build reads. test_bundle.py builds the real manifests."""
    family = {
        "name": "wide",
        "design": {"tile": [64, 64, 32], "columns": 4, "b_layout": "col", "c_buffers": 2} | (design or {}),
        "problems": [{"launches": [{"problem": launch} for launch in launches]}],
    }
    return {
        "version": 1,
        "device": "npu1",
        "format": "bf16",
        "rounding": "ties_to_even",
        "toolchain": {"name": toolchain, "version": None},
        "families": [family],
    } | fields


def fused_manifest(toolchain="builtin", **changes):
    design = {"dataflow": "fused", "tile": [64, 128, 64], "columns": 8, "c_buffers": 1} | changes
    return manifest([(512, 384, 1024)], toolchain, design, version=2, device="npu2", format="bfp16")


def write_fused_kernel(folder):
    """The names that the build looks for, divided between the files as upstream has them."""
    sizes = [f"MM_FUSED_{size}" for size in ("TILE_M", "TILE_MA", "TILE_K", "TILE_N", "CT_K", "R", "S", "T")]
    write(folder / "mm_fused.cc", " ".join([*sizes, "ROUND_CONV_EVEN mm_fused_acc_init mm_fused_k_step"]))
    write(folder / "mm_fused_mmul.h", "MM_FUSED_BFP16_B")
    return folder


class StandIn:
    def __init__(self, folder):
        self.folder = folder
        self.path = os.environ["PATH"]
        self.out = folder / "bundle"
        self.log = folder / "calls.jsonl"
        self.root = folder / "my install"
        self.site = self.root / "site"
        self.mlir_aie, self.peano = self.site / "mlir_aie", self.site / "llvm-aie"
        self.example = (
            self.root / "programming_examples/basic/matrix_multiplication/whole_array/whole_array.py"
        )

        write(self.example, (TOOLS / "whole_array.py").read_text())
        bfp16_macros = " AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"
        self.kernels = self.mlir_aie / "include/aie_kernels"
        write(self.kernels / "aie2/mm.cc", MACROS)
        write(self.kernels / "aie2p/mm.cc", MACROS + bfp16_macros + " conv_even")
        write(self.kernels / "aie2p/zero.cc", "")
        write(self.mlir_aie / "bin/xclbinutil", "").chmod(0o755)
        for module in (
            "aie/dialects/aie",
            "aie/dialects/aiex",
            "aie/helpers/dialects/scf",
            "aie/iron/__init__",
            "aie/iron/controlflow",
            "aie/iron/device",
            "aie/helpers/taplib",
            "ml_dtypes",
            "numpy",
        ):
            write(self.site / f"{module}.py", "from iron_api import __getattr__\n")
        shutil.copy(TOOLS / "iron_api.py", self.site)
        write(self.site / "mlir_aie-1.0.dist-info/METADATA", "Name: mlir_aie\nVersion: 1.0\n")
        write(self.site / "llvm_aie-21.0.dist-info/METADATA", "Name: llvm-aie\nVersion: 21.0\n")
        write(
            self.site / "aie/utils/config.py",
            "print('noise on import')\n"
            f"root_path = lambda: {str(self.mlir_aie)!r}\npeano_install_dir = lambda: {str(self.peano)!r}\n",
        )
        shutil.copy(TOOLS / "recorder.py", self.site)
        for tool in (self.mlir_aie / "bin/aiecc", self.peano / "bin/clang++"):
            write(tool, f"#!{sys.executable} -S\n" + (TOOLS / "compiler.py").read_text()).chmod(0o755)
        (folder / "tmp").mkdir()

    def run(self, command, status=0, fault=""):
        """Leaves the tools' calls in `calls`."""
        self.log.write_text("")
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{self.path}",
            "PYTHONPATH": str(self.site) + (f":{ROOT}/python" if command[0] != "make" else ""),
            "TMPDIR": str(self.folder / "tmp"),
            "MAKEFLAGS": "",
            "STAND_IN_LOG": str(self.log),
            "STAND_IN_FAULT": fault,
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
            # A shell makes its background jobs ignore Ctrl-C, and their children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        self.calls = [json.loads(line) for line in self.log.read_text().splitlines()]
        return result

    def write_manifest(self, contents):
        return write(self.folder / "input.json", json.dumps(contents))

    def build(self, source, *arguments, **expectations):
        """`source` is a path, or a manifest's contents."""
        if isinstance(source, dict):
            source = self.write_manifest(source)
        return self.run([sys.executable, "-m", "xdna_gemm_iron", source, *arguments], **expectations)

    def refusal(self, source, *arguments):
        message = self.build(source, *arguments, status=2).stderr
        assert self.calls == [] and not self.out.exists()
        return message

    def sealed(self):
        return json.loads((self.out / "manifest.json").read_text())

    def note(self, artefact):
        """What the stand-in made the file from."""
        return json.loads((self.out / artefact["file"]).read_bytes()[16:])
