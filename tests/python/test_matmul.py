"""matmul, plan and contexts, on NumPy arrays and PyTorch tensors."""

import json
import pickle
import subprocess
import sys
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
import xdna_gemm
from xdna_gemm import Context, Design, Error, ErrorCode, matmul, matmul_batch, plan, submit


def integers(rows, columns, seed=0):
    """Small enough that bf16 holds each, and f32 each sum."""
    return np.random.default_rng(seed).integers(-8, 9, (rows, columns)).astype(np.float32)


def in_packed_records(matrix):
    records = np.zeros(matrix.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = matrix
    return records["value"]


LAYOUTS = {
    "rows": lambda m: m,
    "columns": np.asfortranarray,
    "reversed": lambda m: m[::-1, ::-1],
    "every other": lambda m: m.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "read-only broadcast": lambda m: np.broadcast_to(m[:1], m.shape),
    "unaligned": in_packed_records,
    "bf16": lambda m: m.astype(ml_dtypes.bfloat16)[::-1],
    "tensor": torch.from_numpy,
    "expanded tensor": lambda m: torch.from_numpy(m)[:, 1:2].expand(m.shape),
    "bf16 tensor": lambda m: torch.from_numpy(m).bfloat16().T.contiguous().T,
    "negated tensor": lambda m: torch.complex(torch.from_numpy(m), torch.from_numpy(m)).conj().imag,
}


def values(array):
    return np.array(array.tolist(), np.float64)


@pytest.mark.parametrize("left", LAYOUTS)
def test_any_layout_and_the_kind_of_the_result(left):
    for layout in LAYOUTS.values():
        a, b = LAYOUTS[left](integers(5, 7)), layout(integers(7, 3, seed=1))
        c = matmul(a, b)
        assert type(c) is type(a)
        assert str(c.dtype).endswith("float32")
        np.testing.assert_array_equal(values(c), values(a) @ values(b))


@pytest.mark.parametrize("backend", ["cpu", "exact", "sim"])
def test_inputs_are_rounded_to_bf16(backend):
    a = torch.randn(9, 8, generator=torch.Generator().manual_seed(0))
    assert torch.equal(matmul(a, torch.eye(8), context=Context(backend)), a.bfloat16().float())
    assert torch.equal(matmul(a, torch.eye(8), context=Context(design=Design(format="f32"))), a)


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 2), (2, 0, 3), (3, 2, 0)])
def test_empty_sizes(kind, m, k, n):
    c = matmul(kind(integers(m, k)), kind(integers(k, n)), bias=np.ones(n, np.float32))
    np.testing.assert_array_equal(np.asarray(c), np.ones((m, n), np.float32), strict=True)


def test_epilogue_into_a_strided_view():
    a, b, bias, parent = integers(4, 6), integers(6, 3), integers(2, 6)[0, ::2], integers(3, 8)
    before, out, kept = parent.copy(), parent[:, ::2].T, np.empty((4, 3), np.float32)
    expected = a @ b / 64 + out / 2 + bias
    assert (
        matmul(a, b, out=out, alpha=1 / 64, beta=0.5, bias=bias, activation="gelu", pre_activation=kept)
        is out
    )
    np.testing.assert_array_equal(kept, expected)
    torch.testing.assert_close(
        torch.tensor(out), torch.nn.functional.gelu(torch.tensor(expected), approximate="tanh")
    )
    np.testing.assert_array_equal(parent[:, 1::2], before[:, 1::2])


@pytest.mark.parametrize("name", ["relu", "silu", "gelu"])
def test_an_activations_backward(name):
    dy, z = torch.from_numpy(integers(4, 6)), torch.randn(4, 6)
    forward = getattr(torch.nn.functional, name)
    _, slope = torch.autograd.functional.vjp(
        lambda z: forward(z, **{"approximate": "tanh"} if name == "gelu" else {}), z, dy
    )
    ours = matmul(dy, torch.eye(6), activation=f"{name}_backward", pre_activation=torch._neg_view(-z))
    torch.testing.assert_close(ours, slope)
    matmul(dy, torch.eye(6), activation=f"{name}_backward", pre_activation=z)
    assert z._version == 0


WAYS = {
    "matmul": matmul,
    "submit": lambda *operands, **options: submit(*operands, **options).wait(),
    "batch": lambda a, b, out, pre_activation, **options: matmul_batch(
        a[None], b, out=out[None], pre_activation=pre_activation[None], **options
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("backend", ["cpu", "sim"])
def test_negated_views_as_outputs(way, backend):
    a, b, old = (torch.from_numpy(integers(4, 4, seed)) for seed in range(3))
    out, kept, bias = (torch.complex(old, -old).conj().imag for _ in range(3))
    options = {"beta": 2, "bias": bias[0], "activation": "relu", "context": Context(backend)}
    with pytest.raises(Error, match="cannot multiply"):
        WAYS[way](a[:3], b, out=out, pre_activation=kept, **options)
    WAYS[way](a, b, out=out, pre_activation=kept, **options)
    assert torch.equal(kept, a @ b + 2 * old + old[0])
    assert torch.equal(out, kept.relu())


def test_autograd_sees_a_write_to_out():
    out = torch.ones(2, 2)
    loss = (torch.ones(2, 2, requires_grad=True) * out).sum()
    matmul(torch.ones(2, 2), torch.ones(2, 2), out=out)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_packed_matrix_is_a_snapshot():
    a, b = integers(3, 9), integers(9, 4)
    expected, packed = a @ b, Context().pack(b)
    b *= 2
    np.testing.assert_array_equal(matmul(a, packed), expected)
    packed.refill(b)
    np.testing.assert_array_equal(matmul(a, packed), 2 * expected)
    with pytest.raises(Error, match="not packed by this context"):
        matmul(a, packed, context=Context())


def test_nothing_is_copied():
    a, b, out = integers(1024, 1024)[::2, ::-2], integers(512, 512).T, integers(512, 512)
    tracemalloc.start()
    matmul(a, b, out=out)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < out.nbytes / 10
    shared = torch.ones(4, 4)  # only a library that sees the caller's own memory can find this overlap
    with pytest.raises(Error, match="overlap"):
        matmul(shared, torch.ones(4, 4), out=shared)


def test_other_threads_run_during_a_product():
    a, finished = integers(768, 768), []
    context = Context(threads=1)
    worker = threading.Thread(
        target=lambda: finished.extend([matmul(a, a, context=context) for _ in range(8)])
    )
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so the worker gives up the GIL only by its own choice
    try:
        worker.start()
        assert not finished
    finally:
        sys.setswitchinterval(interval)
        worker.join()


SQUARE = integers(2, 2)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: matmul(SQUARE, integers(3, 2)), Error, r"cannot multiply A \(2x2\) by B \(3x2\)"),
        (lambda: matmul(SQUARE.astype(float), SQUARE), TypeError, "A holds float64"),
        (lambda: matmul(SQUARE, SQUARE.astype(np.uint16)), TypeError, "B holds uint16"),
        (lambda: matmul(SQUARE, SQUARE.astype(">f4")), TypeError, "B holds >f4"),
        (lambda: matmul([[1.0]], SQUARE), TypeError, "not list"),
        (lambda: matmul(SQUARE[0], SQUARE), Error, "2-dimensional"),
        (lambda: matmul(SQUARE, SQUARE, out=np.broadcast_to(SQUARE.copy(), (2, 2))), Error, "read-only"),
        (lambda: matmul(SQUARE, SQUARE, out=np.empty((2, 2))), TypeError, "out holds float64"),
        (lambda: matmul(SQUARE, SQUARE, beta=1), Error, "give `out`"),
        (lambda: matmul(SQUARE, SQUARE, bias=SQUARE[0, :0]), Error, "bias has 0 values"),
        (lambda: matmul(SQUARE, SQUARE, activation="swish"), Error, "swish"),
        (lambda: matmul(torch.ones(2, 2, requires_grad=True), SQUARE), Error, "detach"),
        (lambda: matmul(torch.ones(2, 2, device="meta"), SQUARE), Error, "on meta"),
        (lambda: Context("gpu"), Error, "gpu"),
        (lambda: Context(cache_bytes=-1), Error, "cache_bytes is -1"),
        (lambda: Context().keep(SQUARE, "never"), Error, "'never'.*'unannounced'"),
        (lambda: Context(threads=-1), Error, "thread"),
        (lambda: Context(manifest="no-such-manifest.json"), Error, "no-such-manifest"),
        (lambda: plan(SQUARE, integers(3, 2)), Error, "MxK and KxN"),
        (lambda: plan((1, -1, 1)), Error, "cannot be 1x-1"),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_an_error_has_the_librarys_text_and_code(command):
    with pytest.raises(Error) as caught:
        Design(tile=(128, 128, 128))
    assert str(caught.value) in command("plan", "1x1x1", "--tile=128x128x128").stderr
    assert pickle.loads(pickle.dumps(caught.value)).code is ErrorCode.ILLEGAL_DESIGN


def test_context_options():
    design, target = Design(format="bfp16", columns=8, b_layout="row"), xdna_gemm.cpu_targets()[-1]
    context = Context("exact", design=design, threads=3, cpu_target=target)
    assert (context.backend, context.design, context.threads, context.cpu_target) == (
        "exact",
        design,
        3,
        target,
    )
    assert design.device == "npu2"
    defaults = [Design(), Design("npu2"), Design(format="bfp16"), Design("npu2", columns=2)]
    assert [each.columns for each in defaults] == [4, 8, 8, 2]


def test_plan_agrees_with_the_command_line(command):
    expected = json.loads(
        command("plan", "300x50257x70000", "--columns=2", "--json", "--no-transfers").stdout
    )
    a, b = torch.empty(300, 50257, device="meta"), np.broadcast_to(0, (50257, 70000))
    ours = plan(a, b, design=Design(columns=2))
    assert ours == plan((300, 50257, 70000), design=Design(columns=2))
    assert list(ours.padded) == expected["padded"]
    assert len(ours.launches) == len(expected["launches"]) > 1
    for launch, listed in zip(ours.launches, expected["launches"], strict=True):
        assert {field: list(value) for field, value in launch._asdict().items()}.items() <= listed.items()


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"device": "npu2"},
        {"format": "bfp16"},
        {"format": "bfp16", "name": "paper"},
        {"format": "bfp16", "name": "fast", "columns": 4},
        {"device": "npu2", "b_layout": "row"},
    ],
)
def test_a_design_is_the_command_lines(command, given):
    flags = [f"--{key.replace('name', 'design').replace('_', '-')}={value}" for key, value in given.items()]
    expected = json.loads(command("plan", "1x1x1", *flags, "--json").stdout)["design"]
    design = Design(**given)
    assert vars(design) == expected | {"tile": tuple(expected["tile"])}
    assert Context(design=design).design == design


def test_pytorch_is_not_loaded_and_later_shares_one_pool_of_threads():
    script = """if True:
        import os, sys, numpy as np, xdna_gemm
        a = np.ones((512, 512), np.float32)
        xdna_gemm.matmul(a, a, context=xdna_gemm.Context(threads=1))
        assert "torch" not in sys.modules and "libtorch" not in open("/proc/self/maps").read()
        import torch
        torch.set_num_threads(3)
        torch.ones(1 << 20).exp()
        threads = set(os.listdir("/proc/self/task"))
        xdna_gemm.matmul(a, a, context=xdna_gemm.Context(threads=3))
        assert set(os.listdir("/proc/self/task")) == threads
    """
    subprocess.run([sys.executable, "-c", script], check=True)
