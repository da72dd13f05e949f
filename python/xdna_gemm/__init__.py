"""Matrix multiplication as AMD's Ryzen AI NPUs do it. For whole models, import xdna_gemm.torch."""

from ._check import DeviceBuffers, Golden, Verdict, check, golden, quantise_bfp16
from ._context import Context, Counters, KeptMatrix, PackedMatrix, SideCounters
from ._errors import Error, ErrorCode
from ._matmul import Pending, matmul, matmul_batch, submit
from ._native import cpu_targets, xrt_status, xrt_version
from ._native import version as _version
from ._plan import Design, Launch, Plan, plan

__all__ = [
    "Context",
    "Counters",
    "Design",
    "DeviceBuffers",
    "Error",
    "ErrorCode",
    "Golden",
    "KeptMatrix",
    "Launch",
    "PackedMatrix",
    "Pending",
    "Plan",
    "SideCounters",
    "Verdict",
    "check",
    "cpu_targets",
    "golden",
    "matmul",
    "matmul_batch",
    "plan",
    "quantise_bfp16",
    "submit",
    "xrt_status",
    "xrt_version",
]
__version__ = _version()
