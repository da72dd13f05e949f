"""Runs a PyTorch model's linear layers on xdna-gemm, forward and backward. See docs/python.md."""

from ._convert import context_of, convert, converted_layers, refresh, revert
from ._observe import Divergence, Recording, measure_divergence, record_shapes
from ._ranking import Effect, Ranking, rank_layers
from ._report import Report, report
from ._trials import Errors

__all__ = [
    "Divergence",
    "Effect",
    "Errors",
    "Ranking",
    "Recording",
    "Report",
    "context_of",
    "convert",
    "converted_layers",
    "measure_divergence",
    "rank_layers",
    "record_shapes",
    "refresh",
    "report",
    "revert",
]
