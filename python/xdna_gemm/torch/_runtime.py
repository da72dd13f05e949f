"""Where a converted layer's products run. An operator takes no object, so it finds this by a string."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import json
import os
import weakref
from pathlib import Path
from typing import Any

import torch

from .._context import Context, ContextOptions, count_of_bytes
from .._errors import Error
from .._plan import Design
from ._frozen import FrozenWeights

# Of pickles and routes. Those of version 1 hold no number, and its pickles call Runtime itself.
VERSION = 2

_serials = itertools.count()
_live: weakref.WeakValueDictionary[str, Runtime] = weakref.WeakValueDictionary()


class Runtime:
    """A context and its frozen weights. It pickles as its options, with paths as they were given."""

    def __init__(
        self,
        options: ContextOptions,
        frozen_bytes: float | None = None,
        main: Runtime | None = None,
        pack_frozen: bool = False,
    ) -> None:
        self._options = options.copy()
        self._manifest: Path | None = None  # absolute, since the context may be made after a chdir
        if (manifest := options.get("manifest")) is not None:
            self._options["manifest"] = os.fspath(manifest)
            self._manifest = Path(manifest).absolute()
        if frozen_bytes is not None:
            if options.get("cache_bytes") is not None:
                raise Error("frozen_bytes and cache_bytes set the same limit: give only one")
            self._options["cache_bytes"] = count_of_bytes("frozen_bytes", frozen_bytes)
        self._pack_frozen = bool(pack_frozen)
        self._weights: FrozenWeights | None = None
        self.main = main  # if this one serves only layers that have a format of their own
        self.route = json.dumps([next(_serials), self._options, VERSION, self._pack_frozen], default=_as_json)
        _live[self.route] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (VERSION, self._options, self.main, self._pack_frozen)

    def __deepcopy__(self, memo: dict[int, Any]) -> Runtime:
        twin = Runtime(self._options, None, copy.deepcopy(self.main, memo), self._pack_frozen)
        twin._manifest = self._manifest
        return twin

    def weights(self) -> FrozenWeights:
        threads = self._options.get("threads") or torch.get_num_threads()
        if self._weights is None or self._weights.context.threads != threads:
            context = Context(**(self._options | {"threads": threads, "manifest": self._manifest}))
            self._weights = FrozenWeights(context, self._pack_frozen)
        return self._weights

    def context(self) -> Context:
        return self.weights().context

    def on_cpu_in(self, number_format: str) -> Runtime:
        options: ContextOptions = {
            "design": in_format(self.context().design, number_format),
            "threads": self._options.get("threads", 0),
            "cpu_target": self._options.get("cpu_target", ""),
            "cache_bytes": self._options.get("cache_bytes"),
        }
        return Runtime(options, None, self, self._pack_frozen)

    def fallback_reason(self) -> str | None:
        """Why the NPU is not used, if "auto" was free to choose it."""
        backend = self._options.get("backend") or ("auto" if self._options.get("manifest") else "cpu")
        context = self.context()
        return context.backend_reason if backend == "auto" and context.backend == "cpu" else None


def in_format(design: Design, number_format: str) -> Design:
    """The nearest design in that format. Every device has bf16, and only bfp16 has a choice of rounding."""
    if number_format == design.format:
        return design
    return Design(design.device if number_format == "bf16" else None, format=number_format)


def _as_json(option: Any) -> object:
    return dataclasses.asdict(option) if isinstance(option, Design) else option.item()  # a NumPy number


def _check_version(version: int) -> None:
    if version > VERSION:
        raise Error(f"the model is stored in version {version}, later than {VERSION}: upgrade xdna-gemm")


def _unpickled(version: int, *fields: Any) -> Runtime:
    _check_version(version)
    options, main, pack_frozen = fields
    return Runtime(options, None, main, pack_frozen)


@functools.cache
def _rebuilt(route: str) -> Runtime:
    """For a program without its model, as in another process. No refresh() reaches it, so it never packs."""
    _, options, *rest = json.loads(route)
    _check_version(rest[0] if rest else 1)
    if design := options.get("design"):
        options["design"] = Design(**design | {"tile": tuple(design["tile"])})
    return Runtime(options)


def find_runtime(route: str) -> Runtime:
    return _live.get(route) or _rebuilt(route)
