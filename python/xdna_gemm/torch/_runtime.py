"""Where a converted layer's products run. An operator takes no object, so it finds this by a string."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import weakref
from pathlib import Path
from typing import Any

import torch

from .._context import Context, ContextOptions
from .._plan import Design
from ._frozen import FrozenCopies

_serials = itertools.count()
_live: weakref.WeakValueDictionary[str, Runtime] = weakref.WeakValueDictionary()


class Runtime:
    """A context and the copies of weights that go with it. It pickles as its options."""

    def __init__(
        self, options: ContextOptions, copies: FrozenCopies | None = None, main: Runtime | None = None
    ) -> None:
        self._options = options.copy()
        if (manifest := options.get("manifest")) is not None:
            self._options["manifest"] = str(Path(manifest).absolute())
        self._context: Context | None = None
        self.copies = copies or FrozenCopies()
        self.main = main  # if this one serves only layers that have a format of their own
        self.route = json.dumps([next(_serials), self._options], default=_as_json)
        _live[self.route] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, (self._options, self.copies, self.main)

    def context(self) -> Context:
        threads = self._options.get("threads") or torch.get_num_threads()
        if self._context is None or self._context.threads != threads:
            self._context = Context(**(self._options | {"threads": threads}))
        return self._context

    def on_cpu_in(self, number_format: str) -> Runtime:
        design = Design(format=number_format, rounding=self.context().design.rounding)
        options: ContextOptions = {
            "design": design,
            "threads": self._options.get("threads", 0),
            "cpu_target": self._options.get("cpu_target", ""),
        }
        return Runtime(options, self.copies, self)

    def fallback_reason(self) -> str | None:
        """Why the NPU is not used, if "auto" was free to choose it."""
        backend = self._options.get("backend") or ("auto" if self._options.get("manifest") else "cpu")
        context = self.context()
        return context.backend_reason if backend == "auto" and context.backend == "cpu" else None


def _as_json(option: Any) -> object:
    return dataclasses.asdict(option) if isinstance(option, Design) else option.item()  # a NumPy number


@functools.cache
def _rebuilt(route: str) -> Runtime:
    """For a program that has outlived its model, or was exported by another process."""
    _, options = json.loads(route)
    if design := options.get("design"):
        options["design"] = Design(**design | {"tile": tuple(design["tile"])})
    return Runtime(options)


def find_runtime(route: str) -> Runtime:
    return _live.get(route) or _rebuilt(route)
