"""Fitted state as JSON values and back. Only the classes of a fixed table are ever built."""

import base64
import dataclasses
import math
from collections.abc import Mapping
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from rareratio.base.errors import InputError, warn
from rareratio.files import classes

_LISTED_VALUES = 2_000  # longer arrays are written as bytes
_ARRAY_KINDS = "biufUMmO"
#: Parameters that only steer a fit. An outside object among them is no reason to refuse a model.
_FIT_ONLY = ("cv", "random_state")


def encode(value: Any, where: str, seen: set[str]) -> Any:
    """A value as JSON. The names of the classes that it holds are added to `seen`."""
    if isinstance(value, np.ndarray):
        return _encode_array(value, where, seen)
    if isinstance(value, np.generic):
        return {"scalar": _encode_array(np.asarray(value), where, seen)}
    if name := classes.name_of(type(value)):
        seen.add(name)
        return {"class": name, **_encode_object(value, where, seen)}
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, Mapping):
        return {"dict": [encode([k, v], f"{where}[{k!r}]", seen) for k, v in value.items()]}
    if type(value) is tuple:
        return {"tuple": encode(list(value), where, seen)}
    if isinstance(value, list | range | set) or hasattr(value, "to_list"):  # or a list of columns
        return [encode(item, where, seen) for item in value]
    what = (
        f"the function {value.__name__}"
        if hasattr(value, "__name__")
        else f"a {type(value).__name__}"
    )
    raise InputError(
        f"This model cannot be saved: {where} is {what}. A model file holds only rareratio's own "
        "classes and no code, so it cannot hold your own function or an outside estimator."
    )


def _encode_array(array: Any, where: str, seen: set[str]) -> dict[str, Any]:
    kind = array.dtype.kind
    if kind not in _ARRAY_KINDS:
        raise InputError(f"This model cannot be saved: {where} is an array of {array.dtype}.")
    # The layout is kept, because it decides the order of sums and so their last digits.
    order = "C" if array.flags.c_contiguous or array.strides[0] >= array.strides[-1] else "F"
    dtype = "U" if kind == "U" else array.dtype.name
    node = {"array": dtype, "shape": list(array.shape), "order": order}
    if kind in "UO" or (kind in "biuf" and array.size <= _LISTED_VALUES):
        return node | {"values": encode(array.ravel(order).tolist(), where, seen)}
    stored = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return node | {"base64": base64.b64encode(stored.tobytes(order)).decode()}


def _encode_object(value: Any, where: str, seen: set[str]) -> dict[str, Any]:
    def each(items: Mapping[str, Any]) -> dict[str, Any]:
        return {name: encode(item, f"{where}.{name}", seen) for name, item in items.items()}

    if isinstance(value, Enum):
        return {"member": value.name}
    if dataclasses.is_dataclass(value):
        return {"fields": each({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})}
    parameters = value.get_params(deep=False)
    fitted = {
        name: item
        for name, item in vars(value).items()
        if name not in parameters
        and name != "_metadata_request"
        and not isinstance(getattr(type(value), name, None), cached_property)
    }
    for name in _FIT_ONLY:
        if not isinstance(parameters.get(name), int | np.integer | str | None):
            warn(f"The model is saved without its {name}= object; its predictions do not need it.")
            del parameters[name]
    return {"parameters": each(parameters), "fitted": each(fitted)}


def decode(node: Any) -> Any:
    """The value that `encode` wrote. Anything else raises an exception of some kind."""
    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [decode(item) for item in node]
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(items))
        case {"dict": list(pairs)}:
            return dict(decode(pairs))
        case {"scalar": {"array": _} as array}:
            return decode(array)[()]
        case {"array": str(dtype), "shape": list(shape), "order": "C" | "F" as order}:
            return _decode_values(node, np.dtype(dtype)).reshape(shape, order=order)
        case {"class": str(name)}:
            return _decode_object(classes.named(name), node)
    raise ValueError(f"unknown entry {str(node)[:40]}")


def _decode_values(node: dict[str, Any], dtype: np.dtype[Any]) -> Any:
    if dtype.kind not in _ARRAY_KINDS or dtype.itemsize > 8:
        raise ValueError(f"unknown kind of array {dtype}")
    if "base64" in node:
        data = base64.b64decode(node["base64"], validate=True)
        return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype)
    values = decode(node["values"])
    return np.array(values, str) if dtype.kind == "U" else np.fromiter(values, dtype, len(values))


def _decode_object(cls: Any, node: dict[str, Any]) -> Any:
    def each(key: str) -> dict[str, Any]:
        return {name: decode(item) for name, item in node[key].items()}

    if issubclass(cls, Enum):
        return cls[node["member"]]
    if dataclasses.is_dataclass(cls):
        return classes.named(node["class"])(**each("fields"))
    estimator = cls(**each("parameters"))
    for name, value in each("fitted").items():
        if not name.isidentifier() or callable(getattr(cls, name, None)) or name.startswith("__"):
            raise ValueError(f"unknown attribute {name!r}")
        vars(estimator)[name] = value
    return estimator
