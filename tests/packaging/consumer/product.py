"""Checks one product from an installed package, and where that package's libraries come from."""

import sys
from pathlib import Path

import numpy as np
import xdna_gemm

# Small integers are exact in bf16, and their sums in f32.
random = np.random.default_rng(1)
a = random.integers(-8, 9, (37, 70))
b = random.integers(-8, 9, (70, 45))
np.testing.assert_array_equal(xdna_gemm.matmul(a.astype(np.float32), b.astype(np.float32)), a @ b)

package = Path(xdna_gemm.__file__).resolve().parent
assert package.is_relative_to(Path(sys.prefix).resolve()), package
assert (package / "py.typed").exists()
assert ("no XRT" in xdna_gemm.xrt_status()) == (xdna_gemm.xrt_version() is None)
runtimes = [
    file for name in ("libgomp", "libomp", "libiomp", "libstdc++") for file in package.rglob(f"{name}*")
]
assert not runtimes, runtimes

mapped = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
for library in mapped:
    if library.name.startswith(("libhwy", "libfmt", "libmbed")):
        assert library.is_relative_to(package), f"{library} is not the wheel's own"
