"""Turns a Parquet file into the records that JSON Lines would hold."""

import math
from collections.abc import Iterator
from typing import Any

import pyarrow.parquet


def as_json(value: Any) -> Any:
    """Arrow gives every object the keys of all the others, with nulls, which are dropped here."""
    if isinstance(value, dict):
        return {key: as_json(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list | tuple):
        return [as_json(inner) for inner in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    is_json = value is None or isinstance(value, str | int | float)
    return value if is_json else {"type": type(value).__name__}


def read_parquet(path: str, columns: list[str]) -> Iterator[Any]:
    """The count of rows, and then each with those of `columns` that it has."""
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file.metadata.num_rows
            present = [name for name in file.schema_arrow.names if name in columns]
            for batch in file.iter_batches(256, columns=present, use_threads=False):
                yield from map(as_json, batch.to_pylist())
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is damaged, or is not Parquet: {error}") from error
