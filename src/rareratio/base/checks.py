"""Checks of arguments. Each error names the argument, the value found and what is allowed."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from rareratio.base.errors import InputError
from rareratio.base.types import Array


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote a few values for a message.

    >>> listing("abcd", most=2)
    "'a', 'b' and 2 more"
    """
    shown = [repr(value.item() if isinstance(value, np.generic) else value) for value in values]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """A finite number between `low` and `high`; `strict` leaves the ends out."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and (low < number < high if strict else low <= number <= high)):
        left = "(" if strict or math.isinf(low) else "["
        right = ")" if strict or math.isinf(high) else "]"
        raise InputError(
            f"{name} must be a number in {left}{low:g}, {high:g}{right}; got {value!r}."
        )
    return number


def check_count(name: str, value: Any, low: int = 1) -> int:
    """A whole number of at least `low`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise InputError(f"{name} must be a whole number of at least {low}; got {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """One of a few named options."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise InputError(f"{name} must be one of {listing(choices, 20)}; got {value!r}.")
    return value


def is_auto(name: str, value: Any) -> bool:
    """Whether a parameter that is otherwise numeric is "auto"."""
    return isinstance(value, str) and bool(check_choice(name, value, ["auto"]))


def check_column(name: object, columns: Collection[str], where: str = "the table") -> str:
    """The name of a column that exists. A near miss gets a suggestion."""
    if name in columns:
        return str(name)
    folded = {column.casefold(): column for column in columns}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f"Did you mean {folded[close[0]]!r}?" if close else f"It has {listing(columns)}."
    raise InputError(f"There is no column {name!r} in {where}. {hint}")


def check_row_values(name: str, values: Any, n_rows: int) -> Array:
    """One finite number for each row; a single number stands for all of them."""
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if numbers.ndim == 0:
        numbers = np.full(n_rows, numbers)
    if numbers.shape != (n_rows,):
        raise InputError(
            f"{name} must have one value for each of {n_rows:,} rows; its shape is {numbers.shape}."
        )
    if not np.isfinite(numbers).all():
        row = int(np.argmin(np.isfinite(numbers)))
        raise InputError(f"{name} must be finite, but row {row} is {numbers[row]}.")
    return numbers


def check_weights(name: str, values: Any, n_rows: int) -> Array:
    """One finite, non-negative weight for each row."""
    weights = check_row_values(name, values, n_rows)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise InputError(f"{name} must not be negative, but row {row} is {weights[row]:g}.")
    return weights


def check_risks(name: str, values: Any, n_rows: int) -> Array:
    """One probability for each row."""
    risks = check_row_values(name, values, n_rows)
    if (wrong := (risks < 0) | (risks > 1)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{name} must hold probabilities from 0 to 1, but row {row} is {risks[row]:g}."
        )
    return risks


def check_seed(random_state: Any) -> int:
    """A seed from scikit-learn's forms of ``random_state``: a number, None or a generator."""
    if random_state is None or isinstance(
        random_state, np.random.RandomState | np.random.Generator
    ):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(4), "little")
    return check_count("random_state", random_state, 0)
