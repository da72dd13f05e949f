"""DistributedDataParallel under torchrun, in two processes on loopback. Each runs this file as a script."""

import os
import subprocess
import sys
from pathlib import Path

import torch
from small_integers import NEARLY_ONE, assert_same, filled, integers
from torch import distributed, nn
from xdna_gemm.torch import convert


def two_layers(seed):
    torch.manual_seed(seed)
    model = filled(nn.Sequential(nn.Linear(5, 4), nn.Linear(4, 3)))
    model[0].requires_grad_(False)
    return model


def batches():
    """By step and process. Every sum, and each update, is exact in bf16."""
    torch.manual_seed(2)
    return integers(2, 2, 1, 5) % 2


def train(model, inputs):
    optimiser = torch.optim.SGD(model.parameters(), lr=1)
    for x in inputs:
        optimiser.zero_grad()
        model(x).sum(1).mean().backward()
        optimiser.step()


def work():
    rank = int(os.environ["RANK"])
    distributed.init_process_group("gloo", f"file://{Path.cwd()}/workers", rank=rank, world_size=2)
    model = convert(two_layers(seed=rank), backend="sim")
    model(integers(1, 5))  # the second process caches weights that the first one's then replace
    train(nn.parallel.DistributedDataParallel(model), batches()[:, rank] * NEARLY_ONE)
    torch.save(model.state_dict(), f"{rank}.pt")
    distributed.destroy_process_group()


def test_two_processes_train_as_one_does_on_both_batches(tmp_path):
    # They meet through files, since PyTorch's TCP store would listen on every interface.
    flags = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path}/agent"]
    flags += ["--nproc-per-node=2", "--local-addr=127.0.0.1"]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *flags, __file__],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"},
        check=True,
        timeout=240,
    )
    expected = two_layers(seed=0)
    train(expected, batches().flatten(1, 2))
    for rank in range(2):
        assert_same(torch.load(tmp_path / f"{rank}.pt"), expected.state_dict())


if __name__ == "__main__":
    work()
