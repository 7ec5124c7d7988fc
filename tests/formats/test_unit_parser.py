import pint
import pytest

from eosplug.formats.columns.unit_parser import SYMBOLS, parse_unit
from eosplug.formats.quantities import DIMENSIONS, ELECTRON_VOLT

REGISTRY = pint.UnitRegistry()
# The spellings that pint lacks, or reads as something else.
PINT_NAMES = {
    "gm": "g",
    "A": "angstrom",
    "Ang": "angstrom",
    "kb": "kbar",
    "C": "degC",
    "°K": "K",
    "ft": "foot",
}
PINT_NAMES |= dict.fromkeys(("atom", "molecule", "fu", "cell"), "particle")


@pytest.mark.parametrize(("name", "symbol"), SYMBOLS, ids=[name for name, _ in SYMBOLS])
def test_symbol_matches_pint(name, symbol):
    def convert_with_pint(value):
        quantity = REGISTRY.Quantity(value, PINT_NAMES.get(name, name))
        if symbol.moles:
            quantity *= REGISTRY("g/mol")
        if name.endswith("eV") and symbol.exponents[3]:
            quantity /= REGISTRY.boltzmann_constant
        return quantity.to("kg**{} * m**{} * s**{} * K**{}".format(*symbol.exponents)).magnitude

    for value in (1.0, 100.0):
        assert symbol.scale * value + symbol.offset == pytest.approx(
            convert_with_pint(value), rel=1e-8, abs=0
        )


@pytest.mark.parametrize(
    ("dimension", "sesame_unit", "spellings"),
    [
        ("density", "g/cm**3", {"mg/m3": "mg/m**3", "Mg/m³": "Mg/m**3", "gcc": "g/cc", "kg m-3": "kg/m**3"}),
        ("volume", "cm**3/g", {"m3/kg": "m**3/kg", "cc_g": "cc/g", "L kg^{-1}": "L/kg"}),
        ("pressure", "GPa", {"mPa": "mPa", "MPa": "MPa", "Mpa": "MPa", "gpa": "GPa", "GPA": "GPa"}),
        ("pressure", "GPa", {"mBar": "mbar", "MBar": "Mbar", "Kbar": "kbar", "dyn/cm2": "dyn/cm**2"}),
        ("pressure", "GPa", {"10^9 Pa": "GPa", "10⁸ Pa": "kbar", "N/mm2": "MPa", "J/cc": "J/cc"}),
        ("energy", "MJ/kg", {"mJ/g": "mJ/g", "MJ/kg": "MJ/kg", "km2/s2": "km**2/s**2", "erg/g": "erg/g"}),
        (
            "entropy",
            "MJ/kg/K",
            {"mJ/g/K": "mJ/g/K", "J/kg-K": "J/kg/K", "J/(g·°C)": "J/g/K", "J/kgK": "J/kg/K"},
        ),
        (
            "speed",
            "km/s",
            {"KM/S": "km/s", "mm/µs": "mm/us", "ms-1": "m/s", "m/ms": "m/ms", "um/ns": "um/ns"},
        ),
        ("speed", "km/s", {"km per sec": "km/s", "cm/microsec": "cm/us", "MM/US": "mm/us", "ft/s": "ft/s"}),
        ("speed", "km/s", {"mps": "m/s", "KMPS": "km/s", "m/ps": "m/ps", "kilometres per second": "km/s"}),
        ("temperature", "K", {"mK": "mK", "MK": "MK", "kK": "kK", "k": "K"}),
        ("compressibility", "1/GPa", {"1/MPa": "1/MPa", "bar⁻¹": "1/bar"}),
        ("expansivity", "1/K", {"K-1": "1/K", "1e-6/K": "1/MK"}),
        ("temperature per pressure", "K/GPa", {"K/MPa": "K/MPa", "°C/atm": "K/atm"}),
    ],
)
def test_compound_unit_matches_pint(dimension, sesame_unit, spellings):
    for spelling, pint_name in spellings.items():
        (unit,) = parse_unit(spelling, dimension)
        expected = REGISTRY.Quantity(1.0, pint_name).to(sesame_unit).magnitude
        assert unit == pytest.approx((expected, 0, 0, 0), rel=1e-12, abs=0), spelling


def test_electron_volt_is_a_temperature():
    assert parse_unit("keV", "temperature")[0].scale == pytest.approx(1e3 * ELECTRON_VOLT)


@pytest.mark.parametrize("spelling", ["mpa", "MPA", "mbar", "MBAR", "mj/kg", "MJ/KG", "MG/M3"])
def test_single_case_milli_or_mega_is_ambiguous(spelling):
    assert sum(len(parse_unit(spelling, dimension)) for dimension in DIMENSIONS) == 2


@pytest.mark.parametrize("spelling", ["mm/\ufffds", "mm/?s", "mm/æs", "s/km", "km/s2", "km/s-1", "km/s x10"])
def test_parse_unit_rejects_unknown_speed(spelling):
    assert parse_unit(spelling, "speed") == ()
