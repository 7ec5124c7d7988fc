"""Parsing of a column heading into a quantity, or its error, and an optional unit."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from eosplug.formats.columns.unit_parser import is_unit, parse_unit
from eosplug.formats.quantities import QUANTITIES, tokenize_label

_MAX_LENGTH = 200  # characters in a heading
_MAX_SYMBOL_LENGTH = 2  # a name this short, with a unit of another dimension, is another quantity
_BRACKETS = re.compile(r"(.*?)[(\[{]((?:[^()\[\]{}]|\([^()]*\)|\{[^{}]*\})*)[)\]}]([^()\[\]{}]*)", re.DOTALL)
_SEPARATOR = re.compile(r"(?:[\s_,:/-]+)(?:in[\s_]+)?|(?=%)")
_ERROR_NAMES = "err error errors unc uncert uncertainty sigma sig sd std stdev stddev dev stderr delta"
_ERROR_WORDS = frozenset(_ERROR_NAMES.split())
_FILLER_WORDS = frozenset({"sim", "exp", "expt", "meas", "measured", "mean", "avg", "of", "standard"})
_MULTIPLE_SIGMA = re.compile(r"(?<![^\W_])([123])[\s_-]?(?=σ|sig|sd\b)", re.IGNORECASE)
_INDEX = re.compile(r"^([^(\[]*?[^\W\d_])[\s_#]+[2-9](?![^\W_])")
_NO_UNIT = frozenset({"", "-", "–", "1", "none", "dimensionless"})


class Heading(NamedTuple):
    """One reading of a heading. `unit` is as written, and empty if there is none."""

    quantity: str
    unit: str
    is_error: bool


class _Split(NamedTuple):
    words: list[str]
    unit: str
    bracketed: bool


@functools.cache
def _get_names(quantity: str) -> frozenset[str]:
    """Return the spellings of `quantity`, and each word followed by a symbol, as in "shock velocity Us"."""
    spellings = QUANTITIES[quantity].spellings.split()
    return frozenset(spellings + [a + b for a in spellings if len(a) > 4 for b in spellings])


@functools.cache
def _get_error_names(quantity: str) -> frozenset[str]:
    """Names with an attached mark of an error: dUs, UsErr, errUs, sUs, Use. Te and Pe are the electrons'."""
    names = _get_names(quantity)
    marked = {"d" + name for name in names}
    marked |= {form for name in names for word in _ERROR_WORDS for form in (name + word, word + name)}
    return frozenset(
        marked | {form for name in names if len(name) > 1 for form in (name + "e", "e" + name, "s" + name)}
    )


def _split_heading(label: str) -> Iterator[_Split]:
    """Yield the ways to split `label` into a name and a unit, longest name first."""
    label = _MULTIPLE_SIGMA.sub("", label).strip()
    if len(label) > _MAX_LENGTH:
        return
    if "%" not in label:
        yield _Split(tokenize_label(label), "", False)
    if match := _BRACKETS.fullmatch(label):
        unit = match[2].strip()
        yield _Split(tokenize_label(f"{match[1]} {match[3]}"), "" if unit in _NO_UNIT else unit, True)
    if label.startswith("%"):
        yield _Split(tokenize_label(label[1:]), "%", False)
    for separator in reversed(list(_SEPARATOR.finditer(label))):
        words = tokenize_label(label[: separator.start()])
        unit = label[separator.end() :]
        yield _Split(words, unit, False)
        if (suffix := re.fullmatch(r"(.+)[\s_]+(\w+)", unit)) and suffix[2].lower() in _ERROR_WORDS:
            yield _Split([*words, "error"], suffix[1], False)  # as in Us_km_s_err


def _accepts_unit(split: _Split, quantity: str, is_error: bool) -> bool:
    """Whether `split.unit` is meant as the unit of `quantity`. An unknown one may be, and fails later."""
    unit = split.unit
    if not unit or parse_unit(unit, QUANTITIES[quantity].dimension):
        return True
    if is_error and parse_unit(unit, "fraction"):
        return True
    if is_unit(unit):
        return split.bracketed and len("".join(split.words)) > _MAX_SYMBOL_LENGTH
    return split.bracketed or bool(re.fullmatch(r"[^\s(\[]*[/?\ufffd]\S*", unit))


@functools.lru_cache(maxsize=4096)
def parse_heading(label: str) -> tuple[Heading, ...]:
    """Return every reading of `label`. A bare "u" is an energy or a particle speed."""
    readings: dict[str, Heading] = {}
    for split in _split_heading(label):
        name = "".join(word for word in split.words if word not in _ERROR_WORDS | _FILLER_WORDS)
        marked = not _ERROR_WORDS.isdisjoint(split.words)
        quantities = [quantity for quantity in QUANTITIES if name in _get_names(quantity)]
        if not quantities and "porosity" in split.words:  # whatever else it says, it must not be ignored
            quantities = ["porosity"]
        if not quantities:
            quantities = [each for each in QUANTITIES if name in _get_error_names(each)]
            marked = True
        for quantity in quantities:
            if _accepts_unit(split, quantity, marked):
                readings.setdefault(quantity, Heading(quantity, split.unit, marked))
    return tuple(readings.values())


def parse_numbered_heading(label: str) -> tuple[Heading, ...]:
    """Return the readings of a heading such as "Time 2 (ns)", as if it had no number."""
    unnumbered, count = _INDEX.subn(r"\1", label)
    return parse_heading(unnumbered) if count and not parse_heading(label) else ()


def find_bare_error_unit(label: str) -> str | None:
    """For a heading such as "±" or "error (m/s)", which belongs to the column before it, return its unit."""
    for split in () if parse_heading(label) else _split_heading(label):
        words = set(split.words) - _FILLER_WORDS
        if words and words <= _ERROR_WORDS and (not split.unit or split.bracketed or is_unit(split.unit)):
            return split.unit
    return None


def count_sigmas(label: str) -> int:
    """Return the number of standard deviations that an error column holds, as in "Us 2σ"."""
    match = _MULTIPLE_SIGMA.search(label)
    return int(match[1]) if match else 1


def find_unit(label: str, quantity: str, is_error: bool) -> str:
    """Return the unit in a heading that the user has assigned to `quantity`, whatever its name."""
    splits = _split_heading(label)
    units = [each.unit for each in splits if each.bracketed or _accepts_unit(each, quantity, is_error)]
    dimension = QUANTITIES[quantity].dimension
    return max(units, key=lambda unit: (bool(parse_unit(unit, dimension)), len(unit)), default="")
