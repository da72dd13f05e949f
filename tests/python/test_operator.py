"""A converted model under compilers and transforms. Inputs of NEARLY_ONE show that our product ran."""

import copy
import subprocess
import sys

import pytest
import torch
from small_integers import NEARLY_ONE, assert_same, filled, integers, results
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from transformers.pytorch_utils import Conv1D
from xdna_gemm import Design
from xdna_gemm.torch import convert, record_shapes, revert


@pytest.fixture
def plain():
    return filled(nn.Sequential(nn.Linear(5, 2), nn.ReLU(), Conv1D(3, 2)))


@pytest.fixture
def ours(plain):
    torch.compiler.reset()
    return convert(copy.deepcopy(plain), design=Design(tile=(32, 32, 32)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("frozen", [False, True])
def test_opcheck(ours, dtype, frozen):
    route = ours[0].forward.__self__.runtime.route
    x, dy, weight = integers(2, 4, 5).to(dtype), integers(2, 4, 3).to(dtype), integers(5, 3).T
    torch.library.opcheck(torch.ops.xdna_gemm.linear_gradients, (dy, x, weight, frozen, route, 0))
    operands = x.requires_grad_(), weight.requires_grad_(not frozen), integers(3).requires_grad_()
    torch.library.opcheck(torch.ops.xdna_gemm.linear, (*operands, None, frozen, route, 0, "forward"))


@pytest.mark.parametrize("autocast", [False, True])
def test_one_compiled_graph_gives_the_same_gradients(plain, ours, autocast):
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for rows in (4, 2, 3):  # the sizes become symbolic
        x, dy = integers(rows, 5), integers(rows, 3)
        with torch.autocast("cpu", enabled=autocast):
            expected = results(ours if autocast else plain, x, dy)
            assert_same(results(compiled, x * NEARLY_ONE, dy * NEARLY_ONE)[:4], expected[:4])
            assert expected[0].dtype == (torch.bfloat16 if autocast else torch.float32)


def test_compiled_blocks_share_a_graph_and_can_be_recorded():
    model, graphs = convert(nn.Sequential(*(nn.Sequential(nn.Linear(5, 5)) for _ in range(3)))), []
    compiled = torch.compile(fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    blocks = list(map(compiled, model))
    with torch.no_grad():
        [block(integers(2, 5)) for block in blocks]
        assert len(graphs) == 1
        with record_shapes(model) as recording:
            blocks[1](integers(2, 5))
    assert recording.shapes == {(2, 5, 5): {"forward 1.0": 1}}


def test_an_exported_program_runs_in_another_process(plain, ours, tmp_path):
    x = integers(4, 5)
    torch.export.save(torch.export.export(ours, (x,)), tmp_path / "model.pt2")
    torch.save(x * NEARLY_ONE, tmp_path / "x")
    script = """
import torch, xdna_gemm.torch
torch.save(torch.export.load("model.pt2").module()(torch.load("x")), "y")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_same(torch.load(tmp_path / "y"), plain(x))


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_make_fx(plain, ours, pre_dispatch):
    x = integers(4, 5)
    assert_same(make_fx(ours, pre_dispatch=pre_dispatch)(torch.zeros(4, 5))(x * NEARLY_ONE), plain(x))


def test_jagged_tensors(plain, ours):
    values, offsets = integers(7, 5), torch.tensor([0, 2, 7])

    def run(model, scale):
        x = torch.nested.nested_tensor_from_jagged((values * scale).requires_grad_(), offsets)
        y = model(x)
        assert y.shape[:2] == x.shape[:2]
        return y.values(), torch.autograd.grad(y.values().sum(), model.weight)

    assert_same(run(ours[0], NEARLY_ONE), run(plain[0], 1))


def loss_of(model):
    return lambda weights, x: torch.func.functional_call(model, weights, (x,)).sum()


TRANSFORMS = {
    "grad": lambda model, weights, x: torch.func.grad(loss_of(model))(weights, x),
    "vmap": lambda model, _, x: torch.vmap(model, in_dims=1)(x.T),
    "each sample's gradient": lambda model, weights, x: torch.vmap(
        torch.func.grad(loss_of(model)), (None, 0)
    )(weights, x),
    "an ensemble": lambda model, weights, x: torch.vmap(loss_of(model), (0, None))(
        {name: torch.stack([value, 2 * value]) for name, value in weights.items()}, x
    ),
    "batched gradients": lambda model, _, x: torch.autograd.functional.jacobian(model, x, vectorize=True),
    "jacfwd": lambda model, weights, x: torch.func.jacfwd(loss_of(model))(weights, x),
    "hessian": lambda model, weights, x: torch.func.hessian(loss_of(model))(weights, x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(plain, ours, name):
    x, weights = integers(3, 5), {key: value.detach() for key, value in plain.named_parameters()}
    assert_same(TRANSFORMS[name](ours, weights, x * NEARLY_ONE), TRANSFORMS[name](plain, weights, x))


def test_second_derivatives(plain, ours):
    def penalty_gradients(model, x):
        (dx,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return torch.autograd.grad(dx.sum(), [model[0].weight, model[2].weight])

    x = integers(4, 5).requires_grad_()
    ours[0].weight.data *= NEARLY_ONE
    assert_same(penalty_gradients(ours, x), penalty_gradients(plain, x))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("mask", [None, torch.tensor([[False, False, True]] * 2)], ids=["dense", "nested"])
@torch.no_grad()
def test_an_encoder_in_eval_calls_its_layers(mask):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).eval()
    x = torch.randn(2, 3, 8)
    expected = model(x, src_key_padding_mask=mask)
    with record_shapes(convert(model, skip="*.out_proj", design=Design(format="f32"))) as recording:
        torch.testing.assert_close(model(x, src_key_padding_mask=mask), expected)
    assert {shape[1:] for shape in recording.shapes} == {(8, 16), (16, 8)}
    assert not revert(model).layers[0].linear1._forward_pre_hooks


def test_frozen_bf16_weights_take_no_more_memory():
    script = """
import resource, torch, xdna_gemm.torch
layers = [torch.nn.Linear(2048, 2048, dtype=torch.bfloat16) for _ in range(32)]
model = torch.nn.Sequential(*layers).requires_grad_(False)
x = torch.ones(64, 2048, dtype=torch.bfloat16, requires_grad=True)
resident_bytes = lambda: int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
before = resident_bytes()
xdna_gemm.torch.convert(model, threads=2)(x).sum().backward()
print(resident_bytes() - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 64e6  # beside 268 MB of weights
