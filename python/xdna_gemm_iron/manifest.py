"""Reads what a compiler needs from a manifest, and writes the built files back into it.

The library's reader has the last word on a manifest. This one checks the fields that steer a build, and
carries the others over untouched.
"""

import copy
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .errors import InputError

FILE_NAME = "manifest.json"
VERSIONS = (1, 2)
MAX_FILE_BYTES = 16 << 20
MAX_DIMENSION = 2**31 - 1
CORE_ROWS = 4
# By the name in a manifest, the toolchain that builds it. amd/IRON's design takes the same launches as ours.
TOOLCHAINS = {"builtin": "builtin", "iron": "builtin", "whole_array": "whole_array"}
_FUSED_CHOICES: dict[str, list[Any]] = {
    "tile": [[64, 128, 64]],
    "columns": [4, 8],
    "b_layout": ["col"],
    "c_buffers": [1],
}


class Device(NamedTuple):
    architecture: str  # as Peano and upstream's kernel folders name it
    columns: tuple[int, ...]
    formats: tuple[str, ...]


DEVICES = {
    "npu1": Device("aie2", (1, 2, 4), ("bf16",)),
    "npu2": Device("aie2p", (1, 2, 4, 8), ("bf16", "bfp16")),
}


class Shape(NamedTuple):
    m: int
    k: int
    n: int

    def __str__(self) -> str:
        return f"{self.m}x{self.k}x{self.n}"


@dataclass(frozen=True)
class Design:
    """What an xclbin fixes."""

    device: str
    format: str
    rounding: str
    tile: Shape
    columns: int
    b_layout: str
    c_buffers: int
    dataflow: str = "plain"

    @property
    def architecture(self) -> str:
        return DEVICES[self.device].architecture

    @property
    def block(self) -> Shape:
        """What the whole array multiplies at a time."""
        return Shape(CORE_ROWS * self.tile.m, self.tile.k, self.columns * self.tile.n)


@dataclass(frozen=True)
class Family:
    name: str
    design: Design
    launches: tuple[Shape, ...]  # distinct, in order of first use


@dataclass(frozen=True)
class Manifest:
    path: Path
    toolchain: str  # the one that builds it
    built: bool
    families: tuple[Family, ...]
    document: dict[str, Any]

    def sealed(self, toolchain_version: str, family_fields: Sequence[dict[str, Any]]) -> bytes:
        """The manifest's text, with each family's built files in place of any earlier ones."""
        document = copy.deepcopy(self.document)
        document["toolchain"] = {"name": self.toolchain, "version": toolchain_version}
        for family, fields in zip(document["families"], family_fields, strict=True):
            for name in ("rearms_barrier", "xclbin", "builds"):
                family.pop(name, None)
            family.update(fields)
        text = json.dumps(document, indent=2) + "\n"
        shapes_on_one_line = re.sub(r"\[\n([\d,\s]+)\]", lambda m: f"[{' '.join(m[1].split())}]", text)
        return shapes_on_one_line.encode()


class _Node:
    """A JSON value that knows its place, for messages."""

    def __init__(self, value: Any, file: Path, place: str = "") -> None:
        is_whole = isinstance(value, float) and value.is_integer()  # JSON does not tell 64.0 from 64
        self.value: Any = int(value) if is_whole else value
        self.file, self.place = file, place

    def error(self, complaint: str) -> InputError:
        return InputError(f"{self.file}: {self.place or 'the manifest'} {complaint}")

    def __getitem__(self, key: str) -> "_Node":
        if not isinstance(self.value, dict) or key not in self.value:
            raise self.error(f'has no field "{key}"; `xdna-gemm manifest` writes a complete manifest')
        return _Node(self.value[key], self.file, f"{self.place}.{key}".lstrip("."))

    def refuse_fields_other_than(self, known: str) -> None:
        if unknown := sorted(set(self.value) - set(known.split())):
            raise self.error(f'has the unknown field "{unknown[0]}"')

    def items(self) -> list["_Node"]:
        if not isinstance(self.value, list) or not self.value:
            raise self.error("must be a list that is not empty")
        return [_Node(item, self.file, f"{self.place}[{i}]") for i, item in enumerate(self.value)]

    def one_of(self, choices: Collection[Any], context: str = "") -> Any:
        # 1 and true are equal in Python.
        if not any(type(choice) is type(self.value) and choice == self.value for choice in choices):
            allowed = " or ".join(map(json.dumps, choices))
            raise self.error(f"is {json.dumps(self.value):.40}, but{context} must be {allowed}")
        return self.value

    def shape(self) -> Shape:
        sizes = [item.value for item in self.items()]
        if len(sizes) != 3 or not all(type(size) is int and 0 < size <= MAX_DIMENSION for size in sizes):
            raise self.error(f"must be three whole numbers from 1 to {MAX_DIMENSION}")
        return Shape(*sizes)


def read_manifest(path: Path) -> Manifest:
    """Reads a manifest, built or not, from a file or from a folder's manifest.json."""
    path = path / FILE_NAME if path.is_dir() else path
    root = _Node(_read_json(path), path)
    root["version"].one_of(VERSIONS, " for this release of xdna-gemm")
    toolchain = TOOLCHAINS[root["toolchain"]["name"].one_of(TOOLCHAINS)]
    toolchain_version = root["toolchain"]["version"].value
    root["toolchain"].refuse_fields_other_than("name version")
    root.refuse_fields_other_than(
        "$schema version device format rounding requires arithmetic toolchain families"
    )
    families = tuple(_read_family(family, root) for family in root["families"].items())
    return Manifest(path, toolchain, toolchain_version is not None, families, root.value)


def _read_json(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is no manifest: it is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None


def _read_family(family: _Node, root: _Node) -> Family:
    name = str(family["name"].value)
    family.refuse_fields_other_than("name rows enabled design problems rearms_barrier xclbin builds")
    design = _read_design(family["design"], root)
    launches = [
        _read_launch(launch["problem"], design)
        for problem in family["problems"].items()
        for launch in problem["launches"].items()
    ]
    return Family(name, design, tuple(dict.fromkeys(launches)))


def _read_design(node: _Node, root: _Node) -> Design:
    device = root["device"].one_of(DEVICES)
    has_dataflow = root["version"].value > 1
    design = Design(
        device=device,
        format=root["format"].one_of(DEVICES[device].formats, f" on {device}"),
        rounding=root["rounding"].one_of(["ties_to_even", "floor"]),
        tile=node["tile"].shape(),
        columns=node["columns"].one_of(DEVICES[device].columns, f" on {device}"),
        b_layout=node["b_layout"].one_of(["col", "row"]),
        c_buffers=node["c_buffers"].one_of([1, 2]),
        dataflow=node["dataflow"].one_of(["plain", "fused"]) if has_dataflow else "plain",
    )
    node.refuse_fields_other_than("tile columns b_layout c_buffers" + " dataflow" * has_dataflow)
    if design.dataflow == "fused":
        context = " for the fused dataflow"
        root["format"].one_of(["bfp16"], context)
        for field, choices in _FUSED_CHOICES.items():
            node[field].one_of(choices, context)
    return design


def _read_launch(node: _Node, design: Design) -> Shape:
    launch = node.shape()
    if any(size % step for size, step in zip(launch, design.block, strict=True)):
        raise node.error(
            f"is {launch}, which is no multiple of the design's block, {design.block}; "
            "to change a design, write the manifest again with `xdna-gemm manifest`"
        )
    return launch
