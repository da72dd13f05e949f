"""Runs your own build-and-run script on every launch of a manifest, and checks what it returns.

    xdna-gemm manifest 256x768x768 512x64x128 -o manifest.json
    python examples/check_build.py manifest.json ./my_gemm.sh

The script gets M K N, the tile's m k n, the columns, and three files: it reads A and B, and writes C. Each is
the device's buffer, byte for byte.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import xdna_gemm

manifest, script = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2:]
all_passed = True
for family in manifest["families"]:
    design = family["design"] | {key: manifest[key] for key in ("device", "format", "rounding")}
    launches = {tuple(launch["problem"]) for each in family["problems"] for launch in each["launches"]}
    for shape in sorted(launches):
        golden = xdna_gemm.golden(shape, design=design)
        with tempfile.TemporaryDirectory() as folder:
            a, b, c = (Path(folder, f"{operand}.bin") for operand in "ABC")
            a.write_bytes(golden.bytes_of("A"))
            b.write_bytes(golden.bytes_of("B"))
            arguments = [*shape, *design["tile"], design["columns"], a, b, c]
            subprocess.run([*script, *map(str, arguments)], check=True)
            verdict = golden.check(c.read_bytes())
        print(f"{family['name']} {'x'.join(map(str, shape))}: {verdict.summary}")
        all_passed &= verdict.passed
sys.exit(0 if all_passed else 1)
