"""Pickled models and exported programs: those of every version load, and they hold no path of ours."""

import copy
import pickle
import zipfile
from pathlib import Path

import pytest
import torch
from small_integers import NEARLY_ONE, assert_same, filled, integers, results
from torch import nn
from xdna_gemm import Design, Error
from xdna_gemm.torch import _runtime, context_of, convert, converted_layers, record_shapes, report, revert

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def plain():
    """The model that stored/make.py converts."""
    model = nn.Sequential(nn.Linear(5, 4), nn.Linear(4, 3))
    for parameter in model.parameters():
        parameter.data = (torch.arange(parameter.numel()) % 3 + 1.0).view(parameter.shape)
    model[0].requires_grad_(False)
    return model


@pytest.mark.parametrize("name", ["9b4c989", "d023a90", "version2"])
def test_a_stored_pickle_loads_whole(plain, name):
    loaded = torch.load(STORED / f"{name}.pt", weights_only=False)
    x, dy = integers(2, 5), integers(2, 3)
    for model in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert converted_layers(model) == ["0", "1"]
        assert (context_of(model).backend, context_of(model).design) == ("sim", Design(columns=2))
        with report(model) as step:
            assert_same(results(model, x * NEARLY_ONE, dy), results(plain, x, dy))
        if name != "9b4c989":
            assert step.flops["cpu"] == 3 * 2 * (2 * 4 * 3)  # the layer in f32
            assert 0 < step.frozen_bytes <= 12345
        twin = copy.copy(model[1])
        twin._parameters = {"weight": 0 * twin.weight, "bias": None}
        assert not twin(integers(2, 4)).any()
        assert converted_layers(revert(model)) == []


@pytest.mark.parametrize("name", ["d023a90", "version2"])
def test_a_stored_program_runs(plain, name):
    x = integers(2, 5)
    assert_same(torch.export.load(STORED / f"{name}.pt2").module()(x * NEARLY_ONE), plain(x))


def test_a_later_version_is_refused(plain, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_runtime, "VERSION", _runtime.VERSION + 1)
        pickled = pickle.dumps(convert(plain))
        program = torch.export.export(plain, (integers(2, 5),))
    _runtime._live.clear()  # as in another process
    for load in (lambda: pickle.loads(pickled), lambda: program.module()(integers(2, 5))):
        with pytest.raises(Error, match="upgrade"):
            load()


def test_a_manifests_path_is_stored_as_it_was_given(tmp_path, monkeypatch):
    home, x = tmp_path / "owners-home", integers(2, 5)
    model = convert(filled(nn.Sequential(nn.Linear(5, 3))), design=Design(columns=2))
    with record_shapes(model) as recording:
        y = model(x)
    recording.write_manifest(home / "bundle")
    monkeypatch.chdir(home)
    convert(model, backend="exact", manifest=Path("bundle"))
    torch.save(model, "model.pt")
    torch.export.save(torch.export.export(model, (x,)), "model.pt2")
    for file in ("model.pt", "model.pt2"):
        with zipfile.ZipFile(file) as archive:
            assert not any(b"owners-home" in archive.read(part) for part in archive.namelist())

    monkeypatch.chdir(tmp_path)
    assert context_of(copy.deepcopy(model)).design.columns == 2
    with pytest.raises(Error, match="bundle"):
        torch.load(home / "model.pt", weights_only=False)(x)

    _runtime._live.clear()
    monkeypatch.chdir(home.rename("elsewhere").absolute())
    for loaded in (torch.load("model.pt", weights_only=False), torch.export.load("model.pt2").module()):
        assert_same(loaded(x * NEARLY_ONE), y)
