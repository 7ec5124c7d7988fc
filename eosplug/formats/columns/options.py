"""Parsing of the `units` and `columns` options of a `Sheet`."""

import re
from collections.abc import Iterable, Mapping

from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.formats.columns.headers import parse_heading
from eosplug.formats.quantities import QUANTITIES

Options = str | Iterable[str] | Mapping[str, str | int] | None
_UNIT_SEPARATOR = re.compile(r"[,;]")
_COLUMN_SEPARATOR = re.compile(r"[,;](?=[^,;=]*=|\s*$)")  # a heading may hold a comma


def parse_units(options: Options) -> dict[str, str]:
    """Return the unit of each quantity. A system of units has the key ""."""
    pairs = _split_pairs("units", options, _UNIT_SEPARATOR)
    for _, unit in pairs:
        if "=" in unit:
            raise EosError(f"Separate the units with commas, as in Us=m/s,P=kbar. {unit!r} is no unit.")
    if len(bare_values := {unit.lower() for key, unit in pairs if not key}) > 1:
        raise EosError(
            f"Give one system of units, or pairs such as Us=m/s,P=kbar, not {sorted(bare_values)}."
        )
    return _index_by_quantity(pairs)


def parse_columns(options: Options) -> dict[str, str]:
    """Return the heading, or the number, of each quantity's column."""
    pairs = _split_pairs("columns", options, _COLUMN_SEPARATOR)
    for key, heading in pairs:
        if not (key and heading):
            raise EosError(
                f"Name a column as QUANTITY=HEADING, such as pressure=P_sim, not {key or heading!r}."
            )
    return _index_by_quantity(pairs)


def _split_pairs(name: str, options: Options, separator: re.Pattern[str]) -> list[tuple[str, str]]:
    """Return (key, value) for each entry of the option `name`. A bare value has the key ""."""
    if isinstance(options, Mapping):
        return [(str(key).strip(), str(value).strip()) for key, value in options.items()]
    if options is None:
        return []
    entries = [options] if isinstance(options, str) or not isinstance(options, Iterable) else list(options)
    if not all(isinstance(entry, str) for entry in entries):
        raise EosError(f"`{name}` must be text, a list of it or a mapping, not {options!r:.80}.")
    items = (item for entry in entries for item in separator.split(entry) if item.strip())
    pairs = ((item if "=" in item else f"={item}").partition("=") for item in items)
    return [(key.strip(), value.strip()) for key, _, value in pairs]


def _index_by_quantity(pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Return `pairs` by quantity, so that "Us" becomes shock_speed."""
    values: dict[str, str] = {}
    for key, value in pairs:
        if values.setdefault(key, value) != value and key:
            raise EosError(f"{key} is given twice, as {values[key]!r} and as {value!r}.")
    return {quantity: value for key, value in values.items() for quantity in _resolve_quantities(key)}


def _resolve_quantities(key: str) -> list[str]:
    if not key or key.removesuffix("_error") in QUANTITIES:
        return [key]
    quantities = [reading.quantity + "_error" * reading.is_error for reading in parse_heading(key)]
    quantities = quantities or [name for name, quantity in QUANTITIES.items() if quantity.dimension == key]
    if not quantities:
        raise make_unknown_name_error("quantity", key, QUANTITIES)
    return quantities
