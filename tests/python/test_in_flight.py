"""submit, matmul_batch, npu_share and counters."""

import numpy as np
import pytest
import torch
from xdna_gemm import Context, Design, Error, matmul, matmul_batch, submit

DESIGN = Design(tile=(16, 8, 16), columns=1)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_a_submitted_shared_product_has_each_sides_bits():
    a, b = noise(20, 200), noise(200, 64)
    exact, cpu = matmul(a, b, context=Context("exact", design=DESIGN)), matmul(a, b)
    context = Context("sim", design=DESIGN, npu_share=0.25)
    pending = submit(a, b, context=context)
    a[:] = 0
    np.testing.assert_array_equal(pending.wait(), np.hstack([exact[:, :16], cpu[:, 16:]]))
    assert context.counters.cpu.flops == 3 * context.counters.npu.flops


def test_an_automatic_share_measures_once_and_can_be_kept():
    context = Context("exact", npu_share="auto")
    matmul(noise(256, 256), noise(256, 256), context=context)
    assert list(context.share_choices) == [(256, 256, 256)]
    assert sum(side.flops for side in context.counters) == 2 * 256**3
    context.keep_share_choices({(1, 2, 3): 3})
    assert context.share_choices[1, 2, 3] == 3


@pytest.mark.parametrize("shared_b", [False, True])
def test_a_batch_is_its_products(shared_b):
    a = torch.randint(-8, 9, (6, 5, 7)).float()
    b = torch.randint(-8, 9, (7, 3) if shared_b else (6, 7, 3)).float()
    result = matmul_batch(a, b, activation="relu", context=Context("sim", design=DESIGN))
    assert torch.equal(result, (a @ b).relu())
    with pytest.raises(Error, match="a stack of 6"):
        matmul_batch(a, torch.zeros(5, 7, 3))


def test_a_kept_matrix_follows_its_refreshes():
    context = Context("sim")
    a, b = np.ones((1, 2), np.float32), np.zeros((2, 2), np.float32)
    kept = context.keep(b)
    matmul(a, b, context=context)
    b += 1
    context.refresh(b[:1])
    assert matmul(a, b, context=context).tolist() == [[1, 1]]
    del kept
    assert matmul(a, b, context=context).tolist() == [[2, 2]]


def test_a_bfloat16_result_is_the_float32_one_rounded():
    a, b = torch.randn(5, 40), torch.randn(40, 70)
    out = matmul(a, b, out=torch.empty(5, 70, dtype=torch.bfloat16))
    assert torch.equal(out, matmul(a, b).bfloat16())
