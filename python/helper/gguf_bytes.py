"""The bytes of a GGUF file. Each job leaves them in the file at `path`, from which the program takes them."""

import math
from collections.abc import Iterator
from typing import Any

import gguf
import numpy as np

FILE_TYPES = {"f32": "ALL_F32", "f16": "MOSTLY_F16", "q8_0": "MOSTLY_Q8_0"}
MAX_F16 = float(np.finfo(np.float16).max)
MAX_VALUES = {"f32": math.inf, "f16": MAX_F16, "q8_0": 127 * MAX_F16}


def gguf_header(
    path: str, dtype: str, metadata: dict[str, Any], tensors: list[dict[str, Any]]
) -> Iterator[None]:
    writer = gguf.GGUFWriter(path, metadata.pop("general.architecture"))
    writer.add_file_type(gguf.LlamaFileType[FILE_TYPES[dtype]])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    if templates := metadata.pop("tokenizer.chat_template", None):
        writer.add_chat_template([{"name": name, "template": text} for name, text in templates.items()])
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)
    for tensor in tensors:
        stored = gguf.GGMLQuantizationType[tensor["dtype"].upper()]
        size_bytes = math.prod(gguf.quant_shape_to_byte_shape(tensor["shape"], stored))
        writer.add_tensor_info(tensor["name"], tensor["shape"], np.dtype(np.float32), size_bytes, stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    yield None


def gguf_values(path: str, name: str, count: int, dtype: str) -> Iterator[None]:
    """The file holds `count` values of the tensor, in f32."""
    values = np.fromfile(path, np.float32, count)
    largest = float(np.abs(values).max())
    if not math.isfinite(largest):
        raise ValueError(f"{name} has a weight that is not finite: the model or the adapter is damaged")
    if largest > MAX_VALUES[dtype]:
        raise ValueError(
            f"{name} has a weight of size {largest:g}, which {dtype} cannot hold: add --dtype f32"
        )
    with np.errstate(all="ignore"):  # a block of Q8_0 that is all but zero has no finite inverse
        gguf.quantize(values, gguf.GGMLQuantizationType[dtype.upper()]).tofile(path)
    yield None
