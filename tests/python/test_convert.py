"""Converted layers against PyTorch's own, on small integers, for which both are exact."""

import copy
import io
import json

import pytest
import torch
from small_integers import NEARLY_ONE, assert_same, filled, integers, results
from torch import nn
from transformers.pytorch_utils import Conv1D
from xdna_gemm import Design, Error
from xdna_gemm.torch import (
    context_of,
    convert,
    converted_layers,
    measure_divergence,
    record_shapes,
    report,
    revert,
)

LAYERS = {
    "Linear": lambda: nn.Linear(5, 3),
    "no bias": lambda: nn.Linear(5, 3, bias=False),
    "Conv1D": lambda: Conv1D(3, 5),
}


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("leading", [(), (4,), (2, 1, 3), (0,), (2, 0)], ids=str)
@pytest.mark.parametrize("frozen", [False, True])
def test_any_leading_dimensions(kind, leading, frozen):
    layer = filled(LAYERS[kind]()).requires_grad_(not frozen)
    x, dy = integers(*leading, 10)[..., ::2], integers(*leading, 3)
    assert_same(results(convert(copy.deepcopy(layer)), x, dy), results(layer, x.contiguous(), dy))


@pytest.mark.parametrize("backend", ["cpu", "exact", "sim"])
@pytest.mark.parametrize("kind", ["no bias", "Conv1D"])
def test_all_three_products_round_their_inputs(backend, kind):
    layer, x, dy = filled(LAYERS[kind]()), integers(4, 5), integers(4, 3)
    expected = results(layer, x, dy)
    layer.weight.data *= NEARLY_ONE
    assert_same(results(convert(layer, backend=backend), x * NEARLY_ONE, dy * NEARLY_ONE)[:3], expected[:3])
    assert context_of(layer).backend == backend
    assert not torch.equal(revert(layer)(x), expected[0])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_types_follow_pytorch(dtype):
    layer, x, dy = filled(nn.Linear(5, 3)), integers(4, 5), integers(4, 3)
    if dtype != torch.float64:
        with torch.autocast("cpu", dtype):
            assert_same(results(convert(copy.deepcopy(layer)), x, dy), results(layer, x, dy))
    layer, x = layer.to(dtype), x.to(dtype)
    assert_same(results(convert(copy.deepcopy(layer)), x, dy), results(layer, x, dy))


def test_ties_keys_and_hooks_stay():
    model = filled(nn.Sequential(nn.Embedding(7, 5), nn.Linear(5, 7), nn.ReLU(inplace=True)))
    model[1].weight = model[0].weight
    plain, calls = copy.deepcopy(model), []
    model[1].register_forward_hook(lambda *_: calls.append("forward"))
    model[1].weight.register_hook(lambda _: calls.append("gradient"))
    assert convert(model) is model
    for each in (model, plain):
        each(torch.tensor([[1, 4]])).sum().backward()
    assert calls == ["forward", "gradient"]
    assert model[1].weight is model[0].weight
    assert_same(model.state_dict(), plain.state_dict())
    assert_same(model[0].weight.grad, plain[0].weight.grad)


def pickled(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_a_copy_is_converted_and_has_its_own_weights(duplicate):
    layer, x = (
        convert(filled(nn.Linear(5, 3, bias=False)).requires_grad_(False), backend="exact"),
        integers(2, 5),
    )
    y, twin = layer(x), duplicate(layer)
    twin.weight *= 2
    assert_same([layer(x), twin(x * NEARLY_ONE)], [y, 2 * y])
    assert context_of(twin).backend == "exact"


def parametrised(layer):
    return copy.deepcopy(nn.utils.parametrize.register_parametrization(layer, "bias", nn.Identity()))


@pytest.mark.parametrize("kind", ["Linear", "Conv1D"])
@pytest.mark.parametrize("first", [lambda layer: layer, copy.copy, copy.deepcopy, pickled])
def test_a_shallow_copy_runs_its_own_weights(kind, first):
    layer, x = first(convert(filled(LAYERS[kind]()))), integers(2, 5)
    y, twin = layer(x), copy.copy(layer)
    twin._parameters = {name: nn.Parameter(2 * value) for name, value in layer.named_parameters()}
    assert_same([twin(x * NEARLY_ONE), twin.forward(x), revert(twin)(x)], [2 * y] * 3)
    assert_same(layer(x * NEARLY_ONE), y)
    assert converted_layers(copy.copy(twin)) == []


@pytest.mark.parametrize("kind", ["Linear", "Conv1D"])
@pytest.mark.parametrize("first", [lambda layer: layer, copy.copy, copy.deepcopy, pickled])
def test_a_replica_runs_its_own_weights(kind, first):
    layer, x = first(convert(filled(LAYERS[kind]()))), integers(2, 5)
    y, replica = layer(x), layer._replicate_for_data_parallel()
    replica.weight, replica.bias = 2 * layer.weight, 2 * layer.bias  # as nn.parallel.replicate does
    assert_same([replica(x * NEARLY_ONE), revert(replica)(x), layer(x * NEARLY_ONE)], [2 * y, 2 * y, y])
    assert vars(revert(layer)).keys() == vars(LAYERS[kind]()).keys()


def test_a_parametrised_layer_is_copied_too():
    layer, x = convert(filled(nn.Linear(5, 3))), integers(2, 5)
    y, twin = layer(x), parametrised(layer)
    layer.weight.data.zero_()
    assert_same(twin(x * NEARLY_ONE), y)


class Scaled(nn.Linear):
    def forward(self, x, scale=2):
        return scale * super().forward(x)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_new_class_brings_its_forward(compiled):
    torch.compiler.reset()
    layer, x = convert(filled(nn.Linear(5, 3))), integers(2, 5)
    run = torch.compile(layer, backend="aot_eager", fullgraph=True) if compiled else layer
    y = run(x)
    layer.__class__ = Scaled
    assert_same([run(x), run(x, scale=3), pickled(layer)(x)], [2 * y, 3 * y, 2 * y])
    assert converted_layers(layer) == []
    layer.__class__ = nn.Linear
    assert_same(run(x * NEARLY_ONE), y)


@pytest.mark.parametrize("which", ["x", "dy", "weight", "bias"])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_negated_view_has_its_sign(which, frozen):
    def run(layer, turn):
        values = {name: turn(value) if name == which else value for name, value in operands.items()}
        layer.weight, layer.bias = (nn.Parameter(values[name], not frozen) for name in ("weight", "bias"))
        with torch.no_grad():
            y = layer(values["x"])
        return y, *results(layer, values["x"], values["dy"])

    operands = {"x": integers(2, 5), "dy": integers(2, 3), "weight": integers(3, 5), "bias": integers(3)}
    assert_same(run(convert(nn.Linear(5, 3)), torch._neg_view), run(nn.Linear(5, 3), torch.neg))


def test_a_lazy_layer_is_converted():
    model, x = convert(nn.Sequential(nn.LazyLinear(3))), integers(2, 5)
    assert model(x).shape == (2, 3)
    assert_same(filled(model)(x * NEARLY_ONE), x @ model[0].weight.T + model[0].bias)


def test_a_weight_may_be_given_later():
    layer, x = nn.Linear(5, 3, bias=False), integers(2, 5)
    layer.weight = None
    with pytest.raises(TypeError, match=r"'weight'.*must be Tensor"):  # PyTorch's own
        convert(layer)(x)
    layer.weight = nn.Parameter(integers(3, 5))
    assert_same(layer(x * NEARLY_ONE), x @ layer.weight.T)


UNUSUAL = {
    "sparse weight": lambda: {"weight": integers(3, 5).to_sparse(), "bias": None},
    "CSR weight": lambda: {"weight": integers(3, 5).to_sparse_csr()},
    "sparse input": lambda: {"x": integers(2, 5).to_sparse()},
    "one bias for all": lambda: {"bias": integers(1)},
    "a bias for each row": lambda: {"bias": integers(2, 3)},
    "a vector as weight": lambda: {"weight": integers(5), "bias": None},
    "complex": lambda: {"x": integers(2, 5) * 1j, "weight": integers(3, 5) * 1j, "bias": None},
}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("kind", UNUSUAL)
def test_unusual_operands_go_to_pytorch(kind):
    layer = convert(nn.Linear(5, 3))
    x, weight, bias = (
        {"x": integers(2, 5), "weight": integers(3, 5), "bias": integers(3)} | UNUSUAL[kind]()
    ).values()
    layer.weight, layer.bias = nn.Parameter(weight), None if bias is None else nn.Parameter(bias)
    assert_same(layer(x), nn.functional.linear(x, weight, bias))


def test_a_sparse_layer_is_not_converted():
    layer = nn.Linear(5, 3)
    layer.weight = nn.Parameter(integers(3, 5).to_sparse())
    with pytest.warns(UserWarning, match="its weight is torch.sparse_coo"):
        assert converted_layers(convert(layer)) == []


def test_which_layers_are_converted():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    class Renamed(nn.Linear):
        pass

    layers = {
        "own": Doubled(2, 2),
        "renamed": Renamed(2, 2),
        "skipped": nn.Linear(2, 2),
        "patched": nn.Linear(2, 2),
    }
    layers |= {"attention": nn.MultiheadAttention(2, 1), "meta": nn.Linear(2, 2, device="meta")}
    model = nn.ModuleDict(layers | {"normed": nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))})
    model.patched.forward = torch.neg
    with pytest.warns(UserWarning, match="4 linear layers stay with PyTorch.*Doubled has its own forward"):
        convert(model, skip="skip*")
    assert converted_layers(model) == ["renamed", "normed"]
    assert model.patched.forward is torch.neg


def test_bad_input():
    layer = nn.Linear(5, 3)
    with pytest.raises(Error, match="gpu"):
        convert(layer, backend="gpu")
    with pytest.raises(Error, match="no converted layer"):
        context_of(layer)
    with pytest.raises(Error, match=r"5 features.*\(2, 4\)"):
        convert(layer)(torch.ones(2, 4))
    with pytest.raises(Error, match="frozen_bytes is -1"):
        convert(layer, frozen_bytes=-1)
    with pytest.raises(Error, match="give only one"):
        convert(layer, frozen_bytes=1, cache_bytes=2)
    with pytest.raises(Error, match="fp4"):
        convert(layer, formats={"*": "fp4"})


def test_warnings(tmp_path):
    model = nn.ModuleDict({"body": nn.ModuleDict({"head": nn.Linear(2, 2), "other": nn.Linear(2, 2)})})
    with pytest.warns(UserWarning, match=r"'head' in `skip` matches no.*try '\*head\*'"):
        convert(model, skip="head")
    with pytest.warns(UserWarning, match="runs on the CPU, and not on the NPU: .*manifest"):
        convert(model, backend="auto")


def test_thin_layers_stay_with_pytorch_where_only_speed_is_at_stake():
    model = nn.Sequential(nn.Linear(64, 8), nn.Linear(8, 64), nn.Linear(64, 64))
    assert converted_layers(convert(model)) == ["2"]
    for options in [{"thin_layers": True}, {"backend": "exact"}, {"backend": "sim"}]:
        assert converted_layers(convert(model, **options)) == ["0", "1", "2"]
    assert converted_layers(convert(model[:2])) == ["0", "1"]


def test_a_layer_may_have_its_own_format():
    model = convert(
        filled(nn.Sequential(nn.Linear(5, 3), nn.Linear(5, 3))), formats={"0": "f32"}, backend="exact"
    )
    x = integers(4, 5)
    for each in (model, pickled(model)):
        assert_same(
            [layer(x * NEARLY_ONE) for layer in each],
            [x * NEARLY_ONE @ each[0].weight.T + each[0].bias, x @ each[1].weight.T + each[1].bias],
        )
        assert context_of(each).backend == "exact"


def test_a_frozen_weight_has_no_dw():
    layer = convert(nn.Linear(5, 3).requires_grad_(False))
    with record_shapes(layer) as recording:
        for _ in range(3):
            results(layer, integers(4, 5), integers(4, 3))
    assert recording.shapes == {(4, 5, 3): {"forward": 3}, (4, 3, 5): {"dX": 3}}


@pytest.mark.parametrize("number_format", ["bf16", "bfp16", "f32"])
@pytest.mark.parametrize("backend", ["cpu", "sim"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("pack_frozen", [False, True])
def test_freezing_a_weight_changes_no_bit(backend, number_format, dtype, pack_frozen):
    backend = "cpu" if number_format == "f32" else backend
    layer = convert(
        nn.Linear(40, 24).to(dtype),
        backend=backend,
        design=Design(format=number_format),
        pack_frozen=pack_frozen,
    )
    x, dy = torch.randn(4, 40), torch.randn(4, 24)
    trained = results(layer, x, dy)[:2]
    assert_same(results(layer.requires_grad_(False), x, dy), trained)


def test_report():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.adapter, self.head = nn.Linear(64, 256), nn.Linear(256, 2), nn.Linear(2, 3)

        def forward(self, x):
            hidden = self.adapter(self.body(x))[None, None]
            return nn.functional.scaled_dot_product_attention(hidden, hidden, hidden) @ self.head.weight.T

    model = convert(Model(), backend="exact", npu_share=0.5, thin_layers=False)
    with report(model) as step, torch.inference_mode():
        model(torch.ones(10, 64))
    assert step.flops == {
        "npu": 2 * 10 * 64 * 128,
        "cpu": 2 * 10 * 64 * 128,
        "pytorch": 2 * 10 * (256 * 2 + 2 * 10 * 2 + 2 * 3),
    }
    assert list(step.bypassed) == ["adapter", "head"]
    assert "48.4% on the NPU" in str(step)
    assert "head: it was never called" in str(step)


def test_a_model_made_in_inference_mode():
    with torch.inference_mode():
        layer, x = convert(filled(nn.Linear(5, 3)).requires_grad_(False)), integers(2, 5)
        assert_same(layer(x), x @ layer.weight.T + layer.bias)


def test_threads_follow_pytorch():
    following, fixed = (
        convert(filled(nn.Linear(5, 3)).requires_grad_(False)),
        convert(nn.Linear(5, 3), threads=1),
    )
    x, threads = integers(2, 5), torch.get_num_threads()
    y = following(x)
    torch.set_num_threads(threads + 1)
    try:
        assert (context_of(following).threads, context_of(fixed).threads) == (threads + 1, 1)
        assert_same(following(x), y)
    finally:
        torch.set_num_threads(threads)


def test_the_recorded_manifest_runs_the_model(tmp_path):
    bundle = tmp_path / "new/bundle"
    model, x, dy = (
        convert(filled(nn.Sequential(Conv1D(3, 5))), design=Design(columns=2)),
        integers(4, 5),
        integers(4, 3),
    )
    with record_shapes(model) as recording:
        expected = results(model, x, dy)
        model(x[:0])
    model(x[:1])
    recording.write_manifest(bundle)
    (family,) = json.loads((bundle / "manifest.json").read_text())["families"]
    roles = {problem["roles"][0]["name"]: problem["problem"] for problem in family["problems"]}
    assert roles == {"forward 0": [4, 5, 3], "dX 0": [4, 3, 5], "dW 0": [3, 4, 5]}
    assert len(family["problems"]) == 3
    assert_same(results(convert(model, backend="exact", manifest=bundle), x, dy), expected)
    assert context_of(model).design.columns == 2


def test_divergence():
    layer, x = convert(nn.Sequential(nn.Linear(8, 1, bias=False))), torch.ones(1, 8)
    # bf16 keeps the small term. Beside the 1, bfp16's shared exponent leaves it no bits.
    layer[0].weight.data = torch.tensor([[1, 2**-12, 0, 0, 0, 0, 0, 0]])
    with measure_divergence(layer) as divergence:
        results(layer, x, torch.full((1, 1), NEARLY_ONE))
    assert divergence.errors["0", "forward"] == pytest.approx({"bf16": 0, "bfp16": 1 / (2**12 + 1)})
    assert divergence.errors["0", "dW"] == pytest.approx(dict.fromkeys(["bf16", "bfp16"], 1 / (2**10 + 1)))
    assert str(divergence).splitlines()[-1].split() == ["0", "forward", "0.00e+00", "2.44e-04"]


def test_divergence_follows_the_design():
    layer, x = nn.Sequential(nn.Linear(8, 1, bias=False)), torch.ones(1, 8)
    # Beside the 1, bfp16 counts in steps of 2^-6. Rounding down makes a whole step of the small term.
    layer[0].weight.data = torch.tensor([[1, -(2**-12), 0, 0, 0, 0, 0, 0]])
    with measure_divergence(convert(layer, design=Design(format="bfp16", rounding="floor"))) as divergence:
        assert layer(x).item() == 1 - 2**-6
    assert divergence.errors["0", "forward"] == pytest.approx({"bf16": 0, "bfp16": 63 / (2**12 - 1)})


@pytest.mark.parametrize("design", [Design("npu1"), Design("npu2"), Design(format="bfp16")], ids=str)
def test_divergence_sums_as_the_device_does(design):
    layer, x = nn.Sequential(nn.Linear(8, 1, bias=False)), torch.ones(1, 8)
    # npu1 rounds each of eight terms to the largest one's last bit. npu2 adds them in turn, so that here
    # the small ones gather first. The exact sum is a number of f32.
    layer[0].weight.data = torch.tensor([[2**-25] * 4 + [1, 0, 0, 0]])
    with measure_divergence(convert(layer, design=design), backend="exact") as divergence:
        layer(x)
    lost = {"npu1": 2**-23, "npu2": 0}[design.device]
    assert divergence.errors["0", "forward"]["bf16"] == pytest.approx(lost)


def test_divergence_prints_only_the_worst():
    model = convert(nn.Sequential(*(nn.Linear(8, 8) for _ in range(30))))
    with measure_divergence(model) as divergence:
        model(torch.randn(4, 8))
    lines = str(divergence).splitlines()
    worst, _ = max(divergence.errors, key=lambda product: divergence.errors[product]["bfp16"])
    assert (len(lines), lines[1].split()[0]) == (12, worst)
    assert "20 more" in lines[-1]


def test_a_layer_in_bf16_beside_a_design_that_rounds_down():
    model, x = filled(nn.Sequential(nn.Linear(5, 3))), integers(4, 5)
    expected = model(x)
    convert(model, design=Design(format="bfp16", rounding="floor"), formats={"0": "bf16"})
    assert_same(model(x * NEARLY_ONE), expected)
