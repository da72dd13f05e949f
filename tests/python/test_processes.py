"""Products in forked children, and in threads that outlive the interpreter."""

import subprocess
import sys
import textwrap

import pytest

START = """
import numpy as np, xdna_gemm
context = xdna_gemm.Context(threads=2)
def corner(size):
    ones = np.ones((size, size), np.float32)
    return float(xdna_gemm.matmul(ones, ones, context=context)[-1, -1])
"""


def run(script):
    result = subprocess.run(
        [sys.executable, "-c", START + textwrap.dedent(script)], capture_output=True, timeout=60, check=False
    )
    assert result.returncode == 0, result.stderr


def test_multiprocessing_after_a_product():
    run("""
        import multiprocessing
        assert corner(512) == 512
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(corner, [256, 512]).get(30) == [256, 512]
        assert corner(512) == 512
    """)


@pytest.mark.parametrize("size", [8, 64, 512])
def test_exit_with_a_daemon_thread_in_matmul(size):
    run(f"""
        import threading, time
        def work():
            while True:
                corner({size})
        for _ in range(2):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
    """)
