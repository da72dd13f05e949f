"""A context's cache: packed and kept matrices, and its budget."""

import pytest
import torch
from small_integers import assert_same, integers
from xdna_gemm import Context, Error, matmul

BACKENDS = ["cpu", "exact", "sim"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_snapshot_serves_its_transpose(backend):
    x, dy, w = integers(2, 5), integers(2, 3), integers(3, 5)
    packed = Context(backend).pack(w)
    turned = packed.T
    assert (turned.shape, turned.T.shape) == ((5, 3), (3, 5))
    assert_same([matmul(x, turned), matmul(dy, packed)], [x @ w.T, dy @ w])
    turned.refill(2 * w.T)
    assert_same([matmul(x, turned), matmul(dy, packed)], [2 * x @ w.T, 2 * dy @ w])


@pytest.mark.parametrize(("budget", "copies"), [(None, 3), (float("inf"), 3), (8e4, 2), (0, 0)])
def test_the_cache_keeps_to_its_budget(budget, copies):
    context, x, weights = Context("sim", cache_bytes=budget), integers(2, 128), integers(3, 128, 128)
    kept = [context.keep(w) for w in weights]
    for _ in range(2):
        assert_same([matmul(x, w, context=context) for w in weights], list(x @ weights))
        assert context.cached_bytes == copies * 128 * 128 * 2
        context.clear_cache()
        assert context.cached_bytes == 0
    matmul(x, weights[0], context=context)
    del kept
    assert context.cached_bytes == 0


@pytest.mark.parametrize("backend", ["exact", "sim"])
@pytest.mark.parametrize("view", [torch.detach, torch._neg_view])
def test_an_announced_change_is_seen_and_a_forgotten_one_raises(backend, view):
    context, x, w = Context(backend), integers(2, 5), integers(5, 3)
    _kept = context.keep(w)
    matmul(x, w, context=context)
    w[1, 1] += 1
    with pytest.raises(Error, match="refresh"):
        matmul(x, w, context=context)
    context.refresh(view(w)[1:2])
    assert_same(matmul(x, w, context=context), x @ w)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_unannounced_change_is_seen(backend):
    context, x, w = Context(backend), integers(2, 5), integers(5, 3)
    _kept = context.keep(w.numpy(), changes="unannounced")
    for _ in range(3):
        assert_same(matmul(x, w, context=context), x @ w)
        w[1, 1] += 1
    assert (context.cached_bytes > 0) == (backend == "sim")


def hand_over(tensor):
    """As share_memory_() and resize_() do, but the old memory is sure to be the returned tensor's."""
    heir = torch.empty_like(tensor)
    tensor.untyped_storage()._swap_data_ptr_(heir.untyped_storage())
    return heir


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("changes", ["announced", "unannounced"])
def test_the_heir_to_a_kept_tensors_address_has_its_own_values(backend, changes):
    context, x, w = Context(backend), integers(2, 5), integers(5, 3)
    _kept, address = context.keep(w, changes), w.data_ptr()
    matmul(x, w, context=context)
    heir = hand_over(w).copy_(-integers(5, 3))
    assert heir.data_ptr() == address
    assert_same(matmul(x, heir, context=context), x @ heir)


MOVES = {
    "share_memory_": lambda w: w.share_memory_(),
    "set_": lambda w: w.set_(w.clone()),
    "resize_": lambda w: w.resize_(2 * len(w), w.shape[1]),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("changes", ["announced", "unannounced"])
def test_a_kept_tensor_may_move(move, changes):
    # The C library unmaps so large a block when it is freed, so reading it afterwards would crash.
    context, x, w = Context("sim"), integers(2, 64), torch.ones(4096, 2100)
    _kept = context.keep(w, changes)
    matmul(x, w[:64, :64], context=context)
    block = MOVES[move](w)[:64, :64].fill_(2)
    context.refresh(w)
    other = torch.full((4096, 2100), 3.0)[:64, :64]
    assert_same([matmul(x, each, context=context) for each in (other, block)], [x @ other, x @ block])
