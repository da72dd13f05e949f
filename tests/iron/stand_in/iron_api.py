"""Any name of mlir-aie's Python API. Our design need only finish here: tests/compiler has the real one."""

import json
import sys
from pathlib import Path
from unittest.mock import MagicMock

import recorder


def _program(*_arguments, **_options):
    """Its module is a note of the design's specification."""
    recorder.record(sys.modules["__main__"].__spec__.name)
    spec = json.loads(Path("spec.json").read_text())
    note = spec | dict(zip("MKN", spec["launch"], strict=True)) | {"archive": spec["kernel_object"]}
    return MagicMock(resolve_program=lambda: json.dumps(note))


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _program if name == "Program" else MagicMock()
