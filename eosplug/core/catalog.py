"""Names, specs and files that denote a model. This module imports no torch, so a cached table needs none."""

import re
import unicodedata
from pathlib import Path

from eosplug.core.atomic_write import PathLike
from eosplug.core.built_ins import ALIASES, BUILT_INS, METAL_TIER, SOLID_TIER
from eosplug.core.errors import EosError, make_unknown_name_error

BUILT_IN = tuple(BUILT_INS)
METALS = tuple(name for name in BUILT_IN if BUILT_INS[name].tier == METAL_TIER)
ANALYTIC = (
    "ideal-gas",
    "stiffened-gas",
    "frozen-air",
    "noble-abel",
    "van-der-waals",
    "mie-gruneisen",
    "vinet",
    "birch-murnaghan",
    "jwl",
    "cubic-us-up",
    "murnaghan",
    "tait",
    "noble-abel-stiffened-gas",
    "cochran-chan",
    "davis-reactants",
    "davis-products",
    "tillotson",
    "mie",
)
# The parameters of built-in and analytic models, by their key in `units.DIMENSIONS`.
_PARAMETERS_BY_QUANTITY = {
    "rho": "rho0 rho_min rho_max density electronic_density",
    "pressure": "p_inf k0 k1 k2 a1 a2 p0 pc bulk_modulus",
    "attraction": "a",
    "specific_volume": "b vc",
    "energy": "q e0 e_iv e_cv energy binding",
    "cv": "cv",
    "sound_speed": "c0",
    "temperature": "t0 t_min t_max epsilon debye_temperature",
    "molar_mass": "molar_mass",
    # `sigma` is in angstroms and `electronic` in 1/K, in every system.
    "number": "s1 s2 s3 n e1 e2 c k z alpha beta k2_fraction "
    "gamma r1 r2 omega s gamma0 k0_prime repulsive sigma wall bulk_modulus_slope far_slope "
    "gruneisen far_gruneisen gruneisen_decay electronic electronic_gruneisen valence degeneracy "
    "tail covolume atomic_number ionisation_energy",
}
# `a` and `b` mean something else in these forms.
_QUANTITIES_BY_FORM = {
    "jwl": {"a": "pressure", "b": "pressure"},
    "tait": {"b": "pressure"},
    "cubic-us-up": {"b": "number"},
    "davis-reactants": {"a": "sound_speed", "b": "number"},
    "davis-products": {"a": "number", "b": "number"},
    "tillotson": {"a": "number", "b": "number"},
}
MODEL_HEADER_MEMBER = "eosplug-model"  # the member of a model file that holds its JSON
_ONNX_MAGIC = b"\x08"  # the tag of a graph's first field, its IR version
_MAGIC_BYTE_COUNT = 64  # covers the name of the first member of a zip archive
MAX_SPEC_LENGTH = 10_000  # characters; every parameter of a five-phase metal takes about half of that
_SPEC_PATTERN = re.compile(r"([a-z][\w -]*+)(?:\(([^()]*)\))?", re.IGNORECASE)
# A name, and then arguments in the wrong brackets or in none. "#" starts the choice after a path.
_MALFORMED_SPEC_PATTERN = re.compile(r"([a-z][\w-]*+)[ ,:({\[][^#=]*=.*", re.IGNORECASE)
# A fluid's name may hold parentheses and commas, as in R1234ze(E) and 1,2-dichloroethane.
_COOLPROP_PATTERN = re.compile(r"coolprop ?\((?=.*\)$)(.*?)((?:,[^,=]*=.*)?)\)", re.IGNORECASE)
_DASHES = str.maketrans(dict.fromkeys("−‐–", "-"))
_SYMBOL_NAMES = {"ρ": "rho", "γ": "gamma", "ω": "omega", "α": "alpha", "β": "beta", "σ": "sigma"}
_SYMBOL_NAMES |= {"ε": "epsilon"} | dict.fromkeys("'′’", "_prime")
# By form: symbols of the literature, and the parameters that they denote. They are only suggested.
_PUBLISHED_SYMBOLS = {
    "tillotson": {"A": "k1", "B": "k2"},
    "cubic-us-up": {"s": "s1", "S": "s1"},
    "jwl": {"w": "omega", "W": "omega"},
}


def is_model_source(source: PathLike) -> bool:
    """Whether `source` is a built-in name, a spec such as "ideal-gas(gamma=1.4)", or a model file."""
    return is_spec(source) or is_model_file(source)


def is_spec(source: PathLike) -> bool:
    """Whether `source` is meant as a built-in name or a spec, even an invalid one, and not as a path."""
    if not isinstance(source, str):
        return False
    text = _normalize_spec(source)
    if _COOLPROP_PATTERN.fullmatch(text):
        return True
    if match := _SPEC_PATTERN.fullmatch(text):
        if match[2] is None:
            return _is_known_name(match[1])
        return (_is_known_name(match[1]) and "=" in match[2]) or not Path(source).exists()
    match = _MALFORMED_SPEC_PATTERN.fullmatch(text)
    return bool(match and _is_known_name(match[1]) and not Path(source).exists())


def is_model_file(path: PathLike) -> bool:
    """Whether `path` starts like a model file. A truncated one counts, so its reader reports it."""
    first_bytes = _read_magic_bytes(path)
    return first_bytes.startswith(b"PK") and MODEL_HEADER_MEMBER.encode() in first_bytes


def is_graph_file(path: PathLike) -> bool:
    """Whether `path` starts like an ONNX graph."""
    return _read_magic_bytes(path).startswith(_ONNX_MAGIC)


def _read_magic_bytes(path: PathLike) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(_MAGIC_BYTE_COUNT)
    except (OSError, ValueError):
        return b""


def get_coolprop_fluid(source: str) -> str | None:
    """Return NAME of "coolprop(NAME)" or "coolprop(NAME, key=number, ...)", or None for other text."""
    match = _COOLPROP_PATTERN.fullmatch(_normalize_spec(source))
    return match and match[1].strip().strip("'\"")


def parse_spec(source: str) -> tuple[str, dict[str, float]] | None:
    """Return the name and arguments of "name" or "name(key=number, ...)", or None for other text."""
    text = _normalize_spec(source)
    if match := _COOLPROP_PATTERN.fullmatch(text):
        name = f"coolprop({get_coolprop_fluid(source)})".lower()
    elif match := _SPEC_PATTERN.fullmatch(text):
        name = _normalize_name(match[1])
    elif is_spec(source):
        raise EosError(f"{text}: write a spec as name(key=number, ...), with one pair of parentheses.")
    else:
        return None
    if match[2] is not None and not is_spec(source):  # a file, such as "iron (copy)"
        return None
    try:
        return name, _parse_arguments(name, match[2] or "")
    except EosError as error:
        raise EosError(f"{text}: {error}") from None


def _normalize_spec(source: str) -> str:
    """Return `source` with ASCII in place of the dashes, spaces and subscripts of typeset text."""
    if len(source) > MAX_SPEC_LENGTH:
        raise EosError(
            f"{source[:40]}... has {len(source)} characters. A SOURCE has at most {MAX_SPEC_LENGTH}."
        )
    # NFKC would turn 10² into 102.
    characters = (each if each in "⁰¹²³⁴⁵⁶⁷⁸⁹" else unicodedata.normalize("NFKD", each) for each in source)
    return " ".join(unicodedata.normalize("NFC", "".join(characters)).translate(_DASHES).split())


def _parse_arguments(model: str, text: str) -> dict[str, float]:
    items = [item.strip() for item in text.split(",") if item.strip()]
    pairs = [(key.strip(), value.strip()) for key, _, value in (item.partition("=") for item in items)]
    keys = [key.lower().translate(str.maketrans(_SYMBOL_NAMES)) for key, _ in pairs]
    arguments: dict[str, float] = {}
    for item, key, (symbol, value) in zip(items, keys, pairs, strict=True):
        parameter = _PUBLISHED_SYMBOLS.get(_get_form(model), {}).get(symbol)
        if parameter and parameter not in keys:
            raise EosError(f"this form calls {symbol} {parameter}. Write {parameter}={value}.")
        if key in arguments:
            raise EosError(f"{key} is given twice. Names ignore letter case.")
        if "=" not in item and arguments and item[0].isdigit():
            raise EosError(f"{item!r} has no name. Write name=number, with a decimal point and no comma.")
        try:
            arguments[key] = _parse_number(value)
        except (ValueError, ZeroDivisionError):
            raise EosError(
                f"write {item!r} as name=number, with commas between arguments. "
                "Numbers are in SESAME units, and are written as 1.4, 5/3 or 7e-4, with no unit."
            ) from None
    return arguments


def _parse_number(text: str) -> float:
    """Return the value of a number, whose exponent may follow Fortran's D, or of a ratio of two."""
    numerator, slash, denominator = text.lower().replace("d", "e").partition("/")
    return float(numerator) / float(denominator if slash else 1)


def get_parameter_quantity(model: str, parameter: str) -> str:
    """Return the key in `units.DIMENSIONS` of a `parameter` of `model`, such as "c0" or "fcc.density"."""
    quantities = {
        name: quantity for quantity, names in _PARAMETERS_BY_QUANTITY.items() for name in names.split()
    } | _QUANTITIES_BY_FORM.get(_get_form(model), {})
    name = parameter.rpartition(".")[2]
    if name not in quantities:
        raise make_unknown_name_error("parameter", parameter, quantities)
    return quantities[name]


def _get_form(model: str) -> str:
    """Return the analytic form of a built-in solid, and `model` itself for any other."""
    built_in = BUILT_INS.get(_normalize_name(model))
    return "cubic-us-up" if built_in and built_in.tier == SOLID_TIER else model


def _is_known_name(name: str) -> bool:
    return _normalize_name(name) in BUILT_IN + ANALYTIC


def _normalize_name(name: str) -> str:
    normalized = re.sub(r"[_ ]", "-", name.strip().lower()).replace("ü", "u")
    return ALIASES.get(normalized, normalized)
