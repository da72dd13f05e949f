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


def run(script, start=START):
    result = subprocess.run(
        [sys.executable, "-c", start + textwrap.dedent(script)], capture_output=True, timeout=60, check=False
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


@pytest.mark.parametrize("parent_imports", ["torch, xdna_gemm.torch", "torch"])
def test_a_first_product_in_the_child_of_a_parent_that_used_pytorchs_threads(parent_imports):
    script = """
        import multiprocessing
        def corner(size):
            import numpy as np, xdna_gemm
            ones = np.ones((size, size), np.float32)
            return float(xdna_gemm.matmul(ones, ones, context=xdna_gemm.Context(threads=2))[-1, -1])
        torch.set_num_threads(2)
        torch.ones(1 << 20).exp()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map_async(corner, [512]).get(30) == [512]
        assert torch.zeros(1 << 20).exp().sum() == 1 << 20
    """
    run(script, start=f"import {parent_imports}")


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
