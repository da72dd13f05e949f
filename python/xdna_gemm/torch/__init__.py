"""Runs a PyTorch model's linear layers on xdna-gemm, forward and backward. See docs/python.md."""

from ._convert import context_of, convert, converted_layers, refresh, revert
from ._observe import Divergence, Recording, measure_divergence, record_shapes
from ._report import Report, report

__all__ = [
    "Divergence",
    "Recording",
    "Report",
    "context_of",
    "convert",
    "converted_layers",
    "measure_divergence",
    "record_shapes",
    "refresh",
    "report",
    "revert",
]
