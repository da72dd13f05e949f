"""submit, matmul_batch, npu_share and counters."""

import json
import shutil
from pathlib import Path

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


@pytest.mark.parametrize("backend", ["cpu", "sim"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("packed", [False, True])
def test_a_batch_with_a_bad_third_item_writes_nothing(backend, dtype, packed):
    context, memory = Context(backend), torch.ones(5, 4, 4, dtype=dtype)
    b = context.pack(torch.ones(4, 4)) if packed else torch.ones(4, 4)
    with pytest.raises(Error, match="overlap") as caught:
        matmul_batch(memory[::2], b, out=memory[2:], context=context)  # each has memory[4] third
    assert torch.equal(memory, torch.ones_like(memory))
    assert "product 2 of the batch" in str(caught.value)


def test_a_batch_may_be_a_chain():
    memory = torch.ones(4, 2, 2)
    matmul_batch(memory[:3], torch.ones(2, 2), out=memory[1:], context=Context("sim"))
    assert memory[:, 0, 0].tolist() == [1, 2, 4, 8]


@pytest.fixture
def failing(tmp_path):
    """A context whose launches fail, since its bundle's streams have gone."""
    bundle = shutil.copytree(
        Path(__file__).parents[1] / "compatibility/stored/0.1/bundle", tmp_path / "bundle"
    )
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["families"][0]["rearms_barrier"] = False  # or the context would read both streams at once
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    context = Context("sim", manifest=bundle)
    for stream in bundle.glob("*.bin"):
        stream.unlink()
    return context


def test_a_dropped_products_fault_is_raised_once_by_the_next_call(failing):
    a, b = noise(64, 64), noise(64, 32)
    submit(a, b, context=failing)
    with pytest.raises(Error, match=r"\.bin"):
        failing.pack(b)
    failing.pack(b)


def test_a_fault_that_was_raised_is_not_left_for_the_next_call(failing):
    a, b = noise(3, 64, 64), noise(64, 32)
    with pytest.raises(Error, match=r"\.bin"):
        submit(a[0], b, context=failing).wait()
    with pytest.raises(Error, match=r"\.bin"):
        matmul_batch(a, b, context=failing)
    failing.pack(b)


def test_a_bfloat16_result_is_the_float32_one_rounded():
    a, b = torch.randn(5, 40), torch.randn(40, 70)
    out = matmul(a, b, out=torch.empty(5, 70, dtype=torch.bfloat16))
    assert torch.equal(out, matmul(a, b).bfloat16())
