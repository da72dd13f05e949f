"""Writes a tiny converted model into the current folder, pickled and exported. See README.md."""

import sys

import torch
from torch import nn
from xdna_gemm import Design
from xdna_gemm.torch import convert

model = nn.Sequential(nn.Linear(5, 4), nn.Linear(4, 3))
for parameter in model.parameters():
    parameter.data = (torch.arange(parameter.numel()) % 3 + 1.0).view(parameter.shape)
model[0].requires_grad_(False)

name, options = sys.argv[1], {"backend": "sim", "design": Design(columns=2)}
if name == "9b4c989":  # it has fewer options, and cannot export
    torch.save(convert(model, **options), f"{name}.pt")
    sys.exit()

torch.save(convert(model, **options, formats={"1": "f32"}, frozen_bytes=12345), f"{name}.pt")
program = torch.export.export(model, (torch.ones(2, 5),))
for node in program.graph.nodes:
    node.meta.pop("stack_trace", None)  # PyTorch notes where its own sources lie
torch.export.save(program, f"{name}.pt2")
