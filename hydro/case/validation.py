"""Validation of the values in a case, shared by TOML files and the Python constructors."""

import math
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields
from typing import Any

import numpy as np

from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.state import Array

# Other codes' names for our keys and values. They are only suggested, so each key has one spelling.
_SYNONYMS = {
    "rho": "density",
    "pressure": "p",
    "temperature": "t",
    "energy": "e sie internal_energy",
    "velocity": "u v speed",
    "disc": "circle sphere cylinder ball",
    "box": "rectangle slab block",
    "shell": "ring annulus",
    "surface": "plane interface",
    "center": "origin",
    "cells": "n nx zones resolution",
    "lower": "min xmin start",
    "upper": "max xmax end",
    "boundary": "bc",
    "end_time": "t_end t_final tmax stop_time final_time",
    "mesh": "grid domain",
    "tracers": "gauges probes",
    "wall": "reflecting reflective reflect symmetry slip",
    "outflow": "transmissive open free extrapolate",
    "planar": "cartesian",
}


def set_frozen_fields(instance: object, **values: Any) -> None:
    """Assign `values` to the fields of the frozen dataclass `instance`."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def validate_number(key: str, value: Any, above: float = -math.inf, at_least: float = -math.inf) -> float:
    """Return `value` as a finite float that is greater than `above` and not less than `at_least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not _is_finite(value):
        hint = " Write it with no quotes and no unit." if isinstance(value, str) else ""
        raise EosError(f"`{key}` must be a finite number, not {value!r:.80}.{hint}")
    if float(value) <= above:
        raise EosError(f"`{key}` must be above {above:g}, not {value!r}.")
    if float(value) < at_least:
        raise EosError(f"`{key}` must be at least {at_least:g}, not {value!r}.")
    return float(value)


def _is_finite(value: Any) -> bool:
    """Whether `value` has a finite float. `math.isfinite` raises for an integer that has none."""
    return abs(value) <= sys.float_info.max if isinstance(value, int) else math.isfinite(value)


def validate_integer(key: str, value: Any, at_least: int = 1, at_most: float = math.inf) -> int:
    """Return `value` as an integer from `at_least` to `at_most`."""
    if not validate_number(key, value, at_least=at_least).is_integer():
        raise EosError(f"`{key}` must be an integer, not {value!r}.")
    if value > at_most:
        raise EosError(f"`{key}` must be at most {at_most}, not {value!r}.")
    return int(value)


def validate_boolean(key: str, value: Any) -> None:
    """Raise unless `value` is True or False."""
    if not isinstance(value, bool):
        raise EosError(f"`{key}` must be true or false, not {value!r}.")


def validate_text(key: str, value: Any) -> str:
    """Return `value` as text. A number or a date, which TOML writes without quotes, is accepted."""
    if isinstance(value, bool | list | tuple | Mapping):
        raise EosError(f"`{key}` must be text, not {value!r:.80}.")
    return str(value)


def validate_count(location: str, count: int, max_count: int) -> None:
    """Raise if the `count` of entries at `location` exceeds `max_count`."""
    if count > max_count:
        raise EosError(f"{location} has {count} entries, and the limit is {max_count}.")


def convert_to_tuple(value: Any) -> tuple[Any, ...]:
    """Return a list or an array as a tuple, and any other `value` as a 1-tuple."""
    return tuple(value) if isinstance(value, list | tuple | np.ndarray) else (value,)


def validate_vector(key: str, value: Any) -> tuple[float, ...]:
    """Return `value` as a tuple of finite floats."""
    return tuple(validate_number(key, entry) for entry in convert_to_tuple(value))


def validate_profile(key: str, values: Any, point_count: int) -> Array:
    """Return the result of a function of the coordinates, as one finite number or one for each point."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise EosError(f"The function for `{key}` must return numbers, not {values!r:.80}.") from None
    if array.shape not in ((), (1,), (point_count,)):
        raise EosError(f"The function for `{key}` returned the shape {array.shape} for {point_count} points.")
    if not np.isfinite(array).all():
        raise EosError(f"The function for `{key}` returned a value that is not finite.")
    return array


def validate_choice(key: str, value: Any, choices: Iterable[str]) -> str:
    """Return `value` in lower case, if that is one of `choices`."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise _make_choice_error(key, value, choices)
    return value.lower()


def _make_choice_error(category: str, name: Any, choices: Iterable[str]) -> EosError:
    for canonical_name in choices:
        if str(name).lower() in _SYNONYMS.get(canonical_name, "").split():
            return EosError(f"Unknown {category} {name!r}. Did you mean {canonical_name!r}?")
    return make_unknown_name_error(category, name, choices)


def validate_axis_count(key: str, value: tuple[Any, ...], dimension_count: int) -> None:
    """Raise unless `value` has `dimension_count` entries."""
    if len(value) != dimension_count:
        raise EosError(f"`{key}` needs one entry per axis: {dimension_count}, not {len(value)}.")


def validate_corners(lower: Any, upper: Any) -> dict[str, tuple[float, ...]]:
    """Return the corners of a box by name, if `upper` exceeds `lower` on every axis."""
    low = validate_vector("lower", lower)
    high = validate_vector("upper", upper)
    validate_axis_count("upper", high, len(low))
    if any(a >= b for a, b in zip(low, high, strict=True)):
        raise EosError(f"`upper` {list(high)} must be above `lower` {list(low)} on every axis.")
    return {"lower": low, "upper": high}


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix `location` to the message of any `EosError` that the block raises."""
    try:
        yield
    except EosError as error:
        raise EosError(f"{location}: {error}") from None


def parse_dataclass[Instance](location: str, dataclass_type: type[Instance], value: Any) -> Instance:
    """Return `value` as a `dataclass_type`, constructing it if `value` is a mapping of its fields."""
    if isinstance(value, dataclass_type):
        return value
    with prefix_errors(location):
        if not isinstance(value, Mapping):
            raise EosError(f"Expected a table of keys, not {value!r}.")
        fields_by_name = {field.name: field for field in fields(dataclass_type)}  # type: ignore[arg-type]
        for key in value:
            if key not in fields_by_name:
                raise _make_choice_error("key", key, fields_by_name)
        for key, field in fields_by_name.items():
            if key not in value and field.default is MISSING and field.default_factory is MISSING:
                raise EosError(f"The key `{key}` is missing.")
        return dataclass_type(**value)


def parse_dataclass_list[Instance](
    location: str, dataclass_type: type[Instance], values: Any, max_count: int
) -> tuple[Instance, ...]:
    """Apply `parse_dataclass` to each of `values`, which messages number from 1."""
    entries = convert_to_tuple(values)
    validate_count(location, len(entries), max_count)
    return tuple(
        parse_dataclass(f"{location} #{index}", dataclass_type, value)
        for index, value in enumerate(entries, 1)
    )
