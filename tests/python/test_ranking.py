"""rank_layers against models that are really converted, and compared with PyTorch in f32."""

import copy
import itertools
from collections import OrderedDict
from xml.etree import ElementTree

import pytest
import torch
from small_integers import assert_same
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers import GPT2Config, GPT2LMHeadModel
from xdna_gemm import Design, Error
from xdna_gemm.torch import convert, rank_layers, revert

BFP16 = Design(format="bfp16")


def mlp(*widths):
    layers = [nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(widths)]
    return nn.Sequential(*itertools.chain.from_iterable((layer, nn.Tanh()) for layer in layers))[:-1]


def with_loss(model, x):
    y = model(x)
    return y, y.sin().sum()


def true_errors(model, x, design=BFP16, **options):
    def results(model):
        y, loss = with_loss(model, x)
        gradients = torch.autograd.grad(loss, [each for each in model.parameters() if each.requires_grad])
        return y.detach(), torch.cat([each.flatten() for each in gradients])

    ours = results(convert(copy.deepcopy(model), design=design, **options))
    expected = results(revert(copy.deepcopy(model)))
    return [float((a - b).norm() / b.norm()) for a, b in zip(ours, expected, strict=True)]


def ranked(model, x, design=BFP16, **options):
    return rank_layers(convert(model, design=design, **options), lambda: with_loss(model, x))


class Branches(nn.Module):
    """Each branch's product has the same relative error, but its weight in the output is its own."""

    def __init__(self, scales, depths):
        super().__init__()
        self.scales = scales
        self.branches = nn.ModuleList(nn.Linear(depth, 64, bias=False) for depth in depths)

    def forward(self, x):
        pairs = zip(self.scales, self.branches, strict=True)
        return sum(scale * branch(x[:, : branch.in_features]) for scale, branch in pairs)


@pytest.mark.parametrize("frozen", [False, True])
def test_estimates_match_converting_one_layer(frozen):
    model, x = mlp(64, 64, 64, 64), torch.randn(64, 64)
    model[2].weight.data *= 4
    model[2:].requires_grad_(not frozen)
    ranking = ranked(model, x)
    assert ranking.errors["bfp16"] == pytest.approx(true_errors(model, x), rel=1e-3)
    for name, effect in ranking.layers.items():
        alone = true_errors(model, x, skip=set(ranking.layers) - {name})
        # 4 probes of 64 rows are 256 samples, whose RMS has a deviation of 1 / sqrt(512). Allow four.
        assert effect[:2] == pytest.approx(alone, rel=4 / 512**0.5)
    # The first layer needs no dX, and a frozen one no dW.
    products = {"0": 2, "2": 3 - frozen, "4": 3 - frozen}
    work = {name: count / sum(products.values()) for name, count in products.items()}
    assert {name: effect.work for name, effect in ranking.layers.items()} == pytest.approx(work)


def test_the_order_is_by_effect_on_the_model():
    ranking = ranked(Branches([0.1, 1, 0.01], [32] * 3), torch.randn(64, 32))
    assert list(ranking.layers) == ["branches.1", "branches.0", "branches.2"]
    ((kind, effect),) = ranking.kinds.items()
    assert (kind, effect.work) == ("branches.*", 1)
    assert effect.output**2 == pytest.approx(sum(each.output**2 for each in ranking.layers.values()))


@pytest.mark.parametrize("rounding", ["ties_to_even", "floor"])
@pytest.mark.parametrize("option", ["output_error", "gradient_error"])
def test_formats_are_within_the_error(option, rounding):
    model, x, design = mlp(*[32] * 7), torch.randn(64, 32), Design(format="bfp16", rounding=rounding)
    ranking, which = ranked(model, x, design), int(option == "gradient_error")
    most, least = (true_errors(model, x, design, formats=formats)[which] for formats in ({}, {"*": "bf16"}))
    assert ranking.formats(**{option: 1.01 * most}) == {}
    limit = (most + least) / 2
    formats = ranking.formats(**{option: limit})
    assert 0 < len(formats) < 6
    assert true_errors(model, x, design, formats=formats)[which] <= limit
    with pytest.raises(Error, match="even with every layer spared"):
        ranking.formats(**{option: least / 100})


def test_the_cheapest_layers_that_suffice_are_spared():
    # The squared errors are as 9 : 4 : 4 : 0, and the work as 4 : 1 : 1 : 1. The worst layer is too dear.
    model, x = Branches([3, 2, 2, 0.01], [256, 64, 64, 64]), torch.randn(64, 256)
    ranking = rank_layers(convert(model, design=BFP16), lambda: model(x))
    assert next(iter(ranking.layers)) == "branches.0"
    formats = ranking.formats(output_error=(11 / 17) ** 0.5 * ranking.errors["bfp16"].output)
    assert formats == {"branches.1": "bf16", "branches.2": "bf16"}


def test_a_ranking_outlives_a_convert():
    model, x = mlp(32, 32, 32), torch.randn(64, 32)
    ranking = ranked(model, x)
    limit = 0.7 * ranking.errors["bfp16"].output
    formats = ranking.formats(output_error=limit)
    convert(model, design=BFP16, formats=formats)
    assert ranking.formats(output_error=limit) == formats != {}
    convert(model, design=BFP16, skip="0")
    with pytest.raises(Error, match="call rank_layers again"):
        ranking.formats(output_error=limit)


def test_passes_do_not_grow_with_the_layers():
    model, x, passes = convert(mlp(*[8] * 65), design=BFP16), torch.randn(8, 8), []
    model.register_forward_hook(lambda *_: passes.append(1))
    ranking = rank_layers(model, lambda: with_loss(model, x))
    assert len(passes) == 4
    ranking.formats(output_error=ranking.errors["bfp16"].output)
    assert len(passes) <= 4 + 1 + 7  # f32, and a bisection of 66 choices
    assert len(str(ranking).splitlines()) < 20


@pytest.mark.parametrize("fails", [False, True])
def test_the_model_is_left_as_it_was(fails):
    layers = nn.Linear(32, 32), nn.ReLU(inplace=True), nn.BatchNorm1d(32), nn.Dropout(), nn.Linear(32, 32)
    model, x = convert(nn.Sequential(*layers), design=BFP16), torch.randn(64, 32)
    model(x).square().sum().backward()
    model[0].bias.grad = None

    def state():
        return [model.state_dict(), [each.grad for each in model.parameters()], torch.get_rng_state()]

    def run():
        y, loss = with_loss(model, x)
        loss.backward(retain_graph=True)
        return "nonsense" if fails else (y, loss)

    before, twin = copy.deepcopy(state()), copy.deepcopy(model)
    if fails:
        with pytest.raises(TypeError, match="must return"):
            rank_layers(model, run)
    else:
        ranking = rank_layers(model, run)
        assert ranking.errors["bfp16"].output < 0.1  # another dropout mask would give about 1
        ranking.formats(output_error=0.1)
    assert_same(state(), before)
    assert_same(model.eval()(x), twin.eval()(x))


def test_a_transformer_keeps_its_heads_format():
    config = GPT2Config(vocab_size=64, n_positions=16, n_embd=32, n_layer=2, n_head=2)
    model, tokens = convert(GPT2LMHeadModel(config).eval(), design=BFP16), torch.randint(64, (2, 16))
    with torch.no_grad():
        ranking = rank_layers(model, lambda: model(tokens, labels=tokens))
    assert (len(ranking.layers), len(ranking.kinds)) == (9, 5)
    assert all(effect.output > 0 and effect.gradients > 0 for effect in ranking.layers.values())
    assert ranking.formats(output_error=1, gradient_error=1) == {"lm_head": "bf16"}


def test_checkpointing_and_compiling_change_nothing():
    model, x = mlp(32, 32, 32), torch.randn(16, 32)
    expected = ranked(model, x).layers
    for wrapped in (
        lambda x: checkpoint(model, x, use_reentrant=False),
        torch.compile(model, backend="eager", fullgraph=True),
    ):
        wrapped(x)
        assert rank_layers(model, lambda wrapped=wrapped: with_loss(wrapped, x)).layers == expected


def test_names_stay_text(tmp_path):
    names = ['<script>&"x"</script>', "a[0]*", "a0b", "bell\a"]
    model = nn.Sequential(OrderedDict((name, nn.Linear(32, 32)) for name in names))
    x = torch.randn(16, 32)
    ranking = ranked(model, x, formats={"a[[]*": "f32"})
    ranking.draw(tmp_path / "ranking.svg")
    elements = list(ElementTree.parse(tmp_path / "ranking.svg").iter())
    assert {each.tag.partition("}")[2] for each in elements} == {"svg", "title", "rect", "text"}
    shown = {*names[:3], r"'bell\x07'", f"{ranking.layers['a0b'].output:.2%}"}
    assert shown <= {each.text for each in elements}
    formats = ranking.formats(output_error=1)
    assert true_errors(model, x, formats=formats) == true_errors(model, x, formats={"a[[]*": "f32"})


def test_refusals():
    model, x = mlp(8, 8), torch.randn(4, 8)
    with pytest.raises(Error, match="no converted layer"):
        rank_layers(model, lambda: model(x))
    with pytest.raises(Error, match="the model is in bf16"):
        rank_layers(convert(model), lambda: model(x))
    convert(model, design=BFP16)
    sizes = itertools.count(1)
    for run, probes, message in [
        (lambda: model(x), 0, "probes is 0"),
        (lambda: x, 1, "no converted layer ran"),
        (lambda: model(x) / 0, 1, "not finite"),
        (lambda: model(x[: next(sizes)]), 1, "same batch"),
        (torch.no_grad()(lambda: model(x)), 1, "gradients off"),
    ]:
        with pytest.raises(Error, match=message):
            rank_layers(model, run, probes=probes)
    ranking = rank_layers(model, lambda: model(x))
    for limits, message in [
        ({}, "give output_error"),
        ({"output_error": float("nan")}, "above 0"),
        ({"gradient_error": 0.1}, "return a loss"),
    ]:
        with pytest.raises(Error, match=message):
            ranking.formats(**limits)
