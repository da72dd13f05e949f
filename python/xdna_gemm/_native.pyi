from collections.abc import Sequence

_Sizes = tuple[int, int, int]

class Design:
    def __init__(
        self,
        device: str,
        tile: _Sizes,
        columns: int,
        format: str,
        b_layout: str,
        c_buffers: int,
        rounding: str,
        /,
    ) -> None: ...
    def fields(self) -> tuple[str, _Sizes, int, str, str, int, str]: ...

class PackedMatrix:
    def shape(self) -> tuple[int, int]: ...
    def refill(self, b: object, /) -> None: ...

class Context:
    def __init__(
        self, backend: str | None, manifest: str, family: str, design: Design, threads: int, cpu_target: str
    ) -> None: ...
    def gemm(
        self,
        a: object,
        b: object,
        c: object,
        alpha: float,
        beta: float,
        bias: object,
        gelu: bool,
        pre_activation: object,
    ) -> None: ...
    def pack(self, b: object, /) -> PackedMatrix: ...
    def backend(self) -> str: ...
    def backend_reason(self) -> str: ...
    def design(self) -> Design: ...
    def threads(self) -> int: ...
    def cpu_target(self) -> str: ...

def default_device(format: str, /) -> str: ...
def plan(
    problem: _Sizes, design: Design, /
) -> tuple[_Sizes, float, str | None, list[tuple[_Sizes, _Sizes, tuple[int, int]]]]: ...
def write_manifest(
    path: str,
    problems: Sequence[tuple[_Sizes, Sequence[tuple[str, int]]]],
    design: Design,
    toolchain: str,
    narrow_family: bool,
    /,
) -> None: ...
def cpu_targets() -> list[str]: ...
def version() -> str: ...
