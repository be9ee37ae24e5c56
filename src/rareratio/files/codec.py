"""Plain values as JSON and back: numbers, text, containers and arrays. Nothing is ever run."""

import base64
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

_LISTED_VALUES = 2_000  # longer arrays are written as bytes
_ARRAY_KINDS = "biufUMmO"


class UnknownEntryError(LookupError):
    """A file names something that this release does not have."""


def encode(value: Any, other: Callable[[Any], Any]) -> Any:
    """A value as JSON. `other` writes whatever is no plain value."""
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        return _encode_array(value, other)
    if isinstance(value, np.generic):
        return {"scalar": encode(np.asarray(value), other)}
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if sparse.issparse(value):
        entries = value.tocoo()
        return {"sparse": encode([entries.data, entries.coords], other), "shape": value.shape}
    if isinstance(value, Mapping):
        return {"dict": [encode(list(pair), other) for pair in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), other)}
    if isinstance(value, list | range | set) or hasattr(value, "to_list"):  # or a list of columns
        return [encode(item, other) for item in value]
    return other(value)


def _encode_array(array: Any, other: Callable[[Any], Any]) -> dict[str, Any]:
    kind = array.dtype.kind
    # The layout is kept, because it decides the order of sums and so their last digits.
    order = "C" if array.flags.c_contiguous or array.strides[0] >= array.strides[-1] else "F"
    node = {"array": "U" if kind == "U" else array.dtype.name, "shape": array.shape, "order": order}
    if kind in "UO" or (kind in "biuf" and array.size <= _LISTED_VALUES):
        return node | {"values": encode(array.ravel(order).tolist(), other)}
    stored = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return node | {"base64": base64.b64encode(stored.tobytes(order)).decode()}


def decode(node: Any, other: Callable[[dict[str, Any]], Any]) -> Any:
    """The value that `encode` wrote. `other` reads any entry that is no plain value."""
    match node:
        case list():
            return [decode(item, other) for item in node]
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(items, other))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, other))
        case {"scalar": {"array": _} as array}:
            return decode(array, other)[()]
        case {"sparse": list(entries), "shape": list(shape)}:
            return sparse.csr_array(tuple(decode(entries, other)), tuple(shape))
        case {"array": str(dtype), "shape": list(shape), "order": "C" | "F" as order}:
            return _decode_values(node, np.dtype(dtype), other).reshape(shape, order=order)
    return other(node) if isinstance(node, dict) else node


def _decode_values(node: dict[str, Any], dtype: np.dtype[Any], other: Callable[..., Any]) -> Any:
    if dtype.kind not in _ARRAY_KINDS or dtype.itemsize > 8:
        raise ValueError(f"unknown kind of array {dtype}")
    if "base64" in node:
        data = base64.b64decode(node["base64"], validate=True)
        return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype)
    values = decode(node["values"], other)
    return np.array(values, str) if dtype.kind == "U" else np.fromiter(values, dtype, len(values))
