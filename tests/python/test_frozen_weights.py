"""A converted layer uses the weights that it has now, however they came to change."""

import random

import pytest
import torch
from small_integers import assert_same, filled, integers, results
from torch import nn
from transformers.pytorch_utils import Conv1D
from xdna_gemm.torch import context_of, convert, refresh, report

SIDE = 72  # more than one band of the cache


def bump(matrix):
    """Changes one element, to another small integer."""
    row, column = random.randrange(SIDE), random.randrange(SIDE)
    matrix[row, column] = matrix[row, column] % 4 + 1
    return matrix


def bumped(layer):
    return bump(layer.weight.detach().clone())


def through_storage(layer):
    layer.weight.untyped_storage().copy_(bumped(layer).untyped_storage())


def through_bytes(layer):
    """NumPy has no bfloat16."""
    weight, new = (each.as_strided((SIDE * SIDE,), (1,)) for each in (layer.weight.detach(), bumped(layer)))
    torch.from_dlpack(weight).view(torch.uint8).numpy()[:] = new.view(torch.uint8).numpy()


def in_inference_mode(layer):
    with torch.inference_mode():
        bump(layer.weight)


def while_unfrozen(layer):
    layer.weight.requires_grad_().grad = layer.weight.detach() - bumped(layer)
    torch.optim.SGD([layer.weight], lr=1).step()
    layer.weight.requires_grad_(False).grad = None


def swap_two_rows(layer):
    """Which no sum of the elements would show."""
    layer.weight.data[[1, 2]] = layer.weight.data[[2, 1]]


def at_the_same_address(layer):
    heir = torch.empty_like(layer.weight).copy_(bumped(layer))
    values = heir.clone()
    layer.weight.untyped_storage()._swap_data_ptr_(heir.untyped_storage())
    layer.weight = nn.Parameter(heir.copy_(values), False)


def to_another_type(layer):
    bump(layer.to(random.choice([torch.float32, torch.bfloat16, torch.float16])).weight.data)


CHANGES = {
    "in place": lambda layer: bump(layer.weight),
    "data": lambda layer: bump(layer.weight.data),
    "all of data": lambda layer: layer.weight.data.copy_(integers(SIDE, SIDE)),
    "a view": lambda layer: bump(layer.weight.detach().T),
    "state_dict": lambda layer: bump(layer.state_dict()["weight"]),
    "DLPack": lambda layer: bump(torch.from_dlpack(layer.weight.detach())),
    "NumPy": through_bytes,
    "storage": through_storage,
    "inference mode": in_inference_mode,
    "out=": lambda layer: torch.abs(bumped(layer), out=layer.weight.data),
    "foreach": lambda layer: torch._foreach_copy_([layer.weight.data], [bumped(layer)]),
    "a sparse merge": lambda layer: layer.weight.data.add_((bumped(layer) - layer.weight).to_sparse()),
    "load_state_dict": lambda layer: layer.load_state_dict({"weight": bumped(layer)}, strict=False),
    "assign": lambda layer: layer.load_state_dict({"weight": bumped(layer)}, strict=False, assign=True),
    "new data": lambda layer: setattr(layer.weight, "data", bumped(layer)),
    "new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(bumped(layer), False)),
    "set_": lambda layer: layer.weight.set_(bumped(layer)),
    "t_": lambda layer: layer.weight.t_(),
    "share_memory": lambda layer: bump(layer.share_memory().weight.data),
    "an optimiser": while_unfrozen,
    "two rows": swap_two_rows,
    "a reused address": at_the_same_address,
    "another type": to_another_type,
}


def check(run, layer):
    """f32 inputs keep every sum exact, whatever the weight's type."""
    x, dy, weight = integers(2, SIDE), integers(2, SIDE), layer.weight.float()
    weight = weight.T if isinstance(layer, Conv1D) else weight
    assert_same(results(run, x, dy), [x @ weight.T + layer.bias.float(), dy @ weight])


def frozen_layer(kind=nn.Linear, **options):
    return convert(filled(kind(SIDE, SIDE)).requires_grad_(False), **options)


@pytest.mark.parametrize("backend", ["cpu", "exact", "sim"])
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("kind", [nn.Linear, Conv1D])
def test_no_sequence_of_changes_leaves_a_weight_stale(backend, compiled, kind):
    random.seed(f"{backend} {compiled} {kind.__name__}")
    torch.compiler.reset()
    layer = frozen_layer(kind, backend=backend)
    run = torch.compile(layer, backend="aot_eager", fullgraph=True) if compiled else layer
    check(run, layer)
    for name in random.sample(list(CHANGES), 3 * len(CHANGES), counts=[3] * len(CHANGES)):
        print(name)
        CHANGES[name](layer)
        check(run, layer)


@pytest.mark.parametrize("backend", ["cpu", "exact", "sim"])
def test_packed_weights_follow_refresh(backend):
    random.seed(backend)
    layer = frozen_layer(backend=backend, pack_frozen=True)
    for change in CHANGES.values():
        check(layer, layer)
        change(layer)
        refresh(layer)
    check(layer, layer)


def test_a_packed_weight_is_read_again_only_after_a_write_that_pytorch_counts():
    layer, x = frozen_layer(pack_frozen=True), integers(2, SIDE)
    y = layer(x)
    layer.weight.data.zero_()
    assert_same(layer(x), y)
    layer.weight.add_(1)
    check(layer, layer)


def test_another_layer_at_a_freed_address_has_its_own_weights():
    model = convert(filled(nn.Sequential(*(nn.Linear(SIDE, SIDE) for _ in range(2)))), backend="sim")
    first, second = model.requires_grad_(False)
    check(first, first)
    heir = first.weight.clone()
    first.weight.untyped_storage()._swap_data_ptr_(heir.untyped_storage())  # as share_memory() does
    second.weight = nn.Parameter(heir.copy_(second.weight))
    x = integers(2, SIDE)
    assert_same(second(x), x @ second.weight.T + second.bias)
    check(first, first)


@pytest.mark.parametrize(
    ("options", "copies"),
    [
        ({}, 0),
        ({"backend": "exact"}, 0),
        ({"backend": "sim"}, 6),  # one for each direction
        ({"backend": "sim", "frozen_bytes": 8e4}, 2),
        ({"backend": "sim", "cache_bytes": 0}, 0),
        ({"pack_frozen": True, "frozen_bytes": 0}, 3),  # the snapshots
    ],
)
def test_copies_keep_to_the_budget_and_go_with_refresh_or_their_weights(options, copies):
    model = convert(nn.Sequential(*(nn.Linear(128, 128) for _ in range(3))).requires_grad_(False), **options)

    def frozen_bytes(work):
        with report(model) as step:
            work()
        return step.frozen_bytes

    def step():
        results(model, integers(2, 128), integers(2, 128))

    assert frozen_bytes(step) == copies * 128 * 128 * 2
    assert frozen_bytes(lambda: refresh(model)) == context_of(model).cached_bytes == 0
    assert frozen_bytes(step) == copies * 128 * 128 * 2
    assert frozen_bytes(model.bfloat16) == 0
