"""Matrix multiplication as AMD's Ryzen AI NPUs do it. For whole models, import xdna_gemm.torch."""

from ._context import Context, PackedMatrix, matmul
from ._errors import Error, ErrorCode
from ._native import cpu_targets, xrt_status, xrt_version
from ._native import version as _version
from ._plan import Design, Launch, Plan, plan

__all__ = [
    "Context",
    "Design",
    "Error",
    "ErrorCode",
    "Launch",
    "PackedMatrix",
    "Plan",
    "cpu_targets",
    "matmul",
    "plan",
    "xrt_status",
    "xrt_version",
]
__version__ = _version()
