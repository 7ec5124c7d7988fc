"""Parse the unit of a column, such as "km/s", "kg m-3" or "J_mol_K", into a conversion to SESAME units."""

import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from eosplug.formats.quantities import AVOGADRO, DIMENSIONS, ELECTRON_VOLT

MICROSECOND = 1e-6  # s: the unit of a time, as in a case file
_ZERO_CELSIUS = 273.15  # K
_MAX_LENGTH = 40  # characters in a unit
_MAX_SYMBOLS = 4  # in a unit
_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "c": 1e-2, "d": 0.1, "h": 1e2, "k": 1e3}
_PREFIXES |= {"M": 1e6, "G": 1e9, "T": 1e12}
_SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴-⁹]+")
# The Windows-1252 bytes of "Å³" are also valid UTF-8, for "ų".
_CHARACTERS = str.maketrans(
    {"μ": "u", "−": "-", "–": "-", "∕": "/", "⁄": "/", "º": "°", "ų": "Å3"}
    | dict.fromkeys("{}$")
    | dict.fromkeys("·⋅*._", " ")
)
_MULTIPLIER = re.compile(r"(?:10\^|1[eE])([-+]?\d\d?)\s*")
_FACTOR = re.compile(r"[\s(]*(/?)[\s(]*((?:[^\W\d]|°)+)(?:\^?\(?(-?[1-3])\)?)?[\s)]*(?:-(?=[^\W\d]))?")


class Unit(NamedTuple):
    """value in SESAME units = scale x value x molar_mass ** moles x formula_units ** cells + offset."""

    scale: float
    offset: float = 0.0
    moles: int = 0
    cells: int = 0


class Symbol(NamedTuple):
    """A unit in SI. `exponents` are of mass, length, time and temperature. A mole has the molar mass."""

    scale: float
    exponents: tuple[int, int, int, int]
    offset: float = 0.0
    moles: int = 0
    cells: int = 0


_MASS = (1, 0, 0, 0)
_LENGTH = (0, 1, 0, 0)
_VOLUME = (0, 3, 0, 0)
_TIME = (0, 0, 1, 0)
_TEMPERATURE = (0, 0, 0, 1)
_PRESSURE = (1, -1, -2, 0)
_ENERGY = (1, 2, -2, 0)
_FORCE = (1, 1, -2, 0)
_PARTICLE = Symbol(1e-3 / AVOGADRO, _MASS, moles=1)
# Spellings, the prefixes that they take, and their value.
_DEFINITIONS = [
    ("g", "umkM", Symbol(1e-3, _MASS)),
    ("gm", "", Symbol(1e-3, _MASS)),
    ("mol mole", "mk", Symbol(1e-3, _MASS, moles=1)),
    ("atom molecule fu", "", _PARTICLE),
    ("cell", "", _PARTICLE._replace(cells=1)),
    ("m", "numcdk", Symbol(1.0, _LENGTH)),
    ("Å A Ang angstrom", "", Symbol(1e-10, _LENGTH)),
    ("bohr", "", Symbol(5.29177210544e-11, _LENGTH)),
    ("ft", "", Symbol(0.3048, _LENGTH)),
    ("cc", "", Symbol(1e-6, _VOLUME)),
    ("l L", "m", Symbol(1e-3, _VOLUME)),
    ("s sec second seconds", "pnum", Symbol(1.0, _TIME)),
    ("K", "mkM", Symbol(1.0, _TEMPERATURE)),
    ("kelvin °K", "", Symbol(1.0, _TEMPERATURE)),
    ("°C C degC celsius", "", Symbol(1.0, _TEMPERATURE, _ZERO_CELSIUS)),
    ("°F degF", "", Symbol(5 / 9, _TEMPERATURE, _ZERO_CELSIUS - 32 * 5 / 9)),
    ("eV", "mkM", Symbol(ELECTRON_VOLT, _TEMPERATURE)),
    ("eV", "mkM", Symbol(1.602176634e-19, _ENERGY)),
    ("J", "mkMG", Symbol(1.0, _ENERGY)),
    ("erg ergs", "", Symbol(1e-7, _ENERGY)),
    ("cal", "k", Symbol(4.184, _ENERGY)),
    ("Pa", "mhkMGT", Symbol(1.0, _PRESSURE)),
    ("bar", "mkMG", Symbol(1e5, _PRESSURE)),
    ("kb kilobar", "", Symbol(1e8, _PRESSURE)),
    ("millibar", "", Symbol(1e2, _PRESSURE)),
    ("megabar", "", Symbol(1e11, _PRESSURE)),
    ("atm", "", Symbol(101325.0, _PRESSURE)),
    ("psi", "", Symbol(6894.757293168, _PRESSURE)),
    ("torr", "", Symbol(101325 / 760, _PRESSURE)),
    ("N", "kMG", Symbol(1.0, _FORCE)),
    ("dyn dyne dynes", "", Symbol(1e-5, _FORCE)),
]
SYMBOLS = [
    (prefix + name, symbol._replace(scale=symbol.scale * _PREFIXES.get(prefix, 1.0)))
    for names, prefixes, symbol in _DEFINITIONS
    for name in names.split()
    for prefix in ("", *prefixes)
]


@functools.lru_cache(maxsize=4096)
def parse_unit(text: str, dimension: str) -> tuple[Unit, ...]:
    """Return every reading of `text` as a unit of `dimension`: none if it is unknown, several if ambiguous.

    Letter case is ignored only if `text` has no reading as written.
    """
    if "mbar" in text:  # the shock literature prints it for megabar too
        spellings = (text.replace("mbar", name) for name in ("millibar", "megabar"))
        return tuple(unit for spelling in spellings for unit in parse_unit(spelling, dimension))
    if dimension == "fraction":
        scales = {"%": 0.01, "percent": 0.01, "pct": 0.01, "vol%": 0.01, "fraction": 1.0}
        name = re.sub(r"[\s.]", "", text.lower())
        return (Unit(scales[name]),) if name in scales else ()
    for exact in (True, False):
        units = _find_readings(text, dimension, exact)
        if (
            not units
            and dimension == "volume"
            and re.match(r"(Å|A|Ang|angstrom|nm|bohr)\^?3$", _normalize_unit_text(text))
        ):
            units = _find_readings(f"{text}/cell", dimension, exact)
        if units:
            return units
    return ()


def is_unit(text: str) -> bool:
    """Whether `text` is a unit of any dimension."""
    return any(parse_unit(text, dimension) for dimension in (*DIMENSIONS, "fraction"))


def _normalize_unit_text(text: str) -> str:
    text = _SUPERSCRIPTS.sub(r"^\g<0>", text.replace("º", "°")).replace("**", "^")
    text = re.sub(r"\bf\.u\b\.?|formula[ _]unit", "fu", text)
    text = unicodedata.normalize("NFKC", text).translate(_CHARACTERS)
    text = re.sub(r"(?i)\b([kcm]?m)ps\b", r"\1/s", text)  # "per second", and not per picosecond
    text = re.sub(r"(?i)(?:(k)ilo|(c)enti|(m)illi)?met(?:er|re)s?\b", r"\1\2\3m", text)
    text = re.sub(r"(?i)\bnano[- ]?", "n", text)
    text = re.sub(r"(?i)\bmicro[- ]?|\\mu ?", "u", re.sub(r"(?i)\bunit cell", "cell", text))
    return re.sub(r"(?i)(°|\bdeg) (?=[CFK]\b)", r"\1", re.sub(r"(?i)\bper\b", "/", text)).strip()


def _find_readings(text: str, dimension: str, exact: bool) -> tuple[Unit, ...]:
    if dimension not in DIMENSIONS or len(text) > _MAX_LENGTH:
        return ()
    normalized = _normalize_unit_text(text)
    multiplier = 1.0
    if match := _MULTIPLIER.match(normalized):
        normalized = normalized[match.end() :]
        multiplier = 10.0 ** int(match[1])
    normalized = re.sub(r"^1[\s/]+", "/", normalized)
    factors = list(_FACTOR.finditer(normalized))
    if not 0 < len(factors) <= _MAX_SYMBOLS or "".join(factor[0] for factor in factors) != normalized:
        return ()
    mixed_case = not (text.islower() or text.isupper())
    units: dict[tuple[str, int, int], Unit] = {}
    for groups in itertools.product(*(_split_symbols(factor[2], exact, mixed_case) for factor in factors)):
        if unit := _convert_product(_assign_powers(factors, groups), dimension, multiplier):
            units[f"{unit.scale:.9e}", unit.moles, unit.cells] = unit
    return tuple(units.values())


def _split_symbols(letters: str, exact: bool, mixed_case: bool, limit: int = 2) -> Iterator[list[Symbol]]:
    """Yield the ways to read `letters` as up to `limit` adjacent symbols, as in "gcm" or "molK"."""
    for name, symbol in SYMBOLS:
        head = letters[: len(name)]
        tail = letters[len(name) :]
        # In mixed case, the writer has distinguished milli from mega.
        wrong_prefix = mixed_case and len(name) > 1 and {head[0], name[0]} == {"m", "M"}
        if head != name and (exact or wrong_prefix or head.lower() != name.lower()):
            continue
        if not tail:
            yield [symbol]
        elif limit > 1 and letters.lower() != "kg":  # never kelvin times gram
            yield from ([symbol, *rest] for rest in _split_symbols(tail, exact, mixed_case, limit - 1))


def _assign_powers(
    factors: list[re.Match[str]], groups: tuple[list[Symbol], ...]
) -> list[tuple[Symbol, int]]:
    """Symbols after a slash divide. With no slash or negative power, as in "km_s", all but the first do."""
    terms = []
    sign = 1
    for factor, symbols in zip(factors, groups, strict=True):
        sign = -1 if factor[1] else sign
        terms += [(symbol, sign) for symbol in symbols[:-1]] + [(symbols[-1], sign * int(factor[3] or 1))]
    if sign > 0 and all(power > 0 for _, power in terms):
        terms[1:] = [(symbol, -power) for symbol, power in terms[1:]]
    return terms


def _convert_product(terms: list[tuple[Symbol, int]], dimension: str, multiplier: float) -> Unit | None:
    """Return the conversion for a product of powers of symbols, or None if it is not of `dimension`."""
    exponents = tuple(sum(symbol.exponents[k] * power for symbol, power in terms) for k in range(4))
    if exponents != DIMENSIONS[dimension].exponents:
        return None
    # A symbol over another of its dimension, such as mm·s/s, is a misreading of adjacent letters.
    if len({symbol.exponents for symbol, _ in terms}) < len(terms):
        return None
    mass, length, time, _ = exponents
    sesame_unit = 1e-3**mass * 1e-2**length * 1e-5**time  # g, cm and 10 µs, in SI
    if dimension == "time":
        sesame_unit = MICROSECOND
    scale = multiplier * math.prod(symbol.scale**power for symbol, power in terms) / sesame_unit
    return Unit(
        float(f"{scale:.14g}"),  # so that the scale of GPa is exactly 1
        terms[0][0].offset if dimension == "temperature" else 0.0,
        sum(symbol.moles * power for symbol, power in terms),
        sum(symbol.cells * power for symbol, power in terms),
    )
