"""Specs as users type them or paste them from typeset text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eosplug
from eosplug import EosError
from eosplug.core.catalog import MAX_SPEC_LENGTH, is_spec, parse_spec

SPEC = "mie-gruneisen(rho0=2.7, c0=5.25, s=1.34, gamma0=2, cv=9e-4)"
PARAMETERS = {"rho0": 2.7, "c0": 5.25, "s": 1.34, "gamma0": 2, "cv": 9e-4}
SUBSTITUTIONS = [
    ("-g", "–G"),
    ("-g", " g"),
    ("-g", "_g"),
    ("grun", "grün"),
    ("grun", "gru\u0308n"),
    ("rho", "ρ"),
    ("gamma", "Γ"),
    ("0=", "₀="),
    ("c0", "C0"),
    ("=", " = "),
    (" ", "\u00a0"),
    (", ", ",\n    "),
    ("(", " ( "),
    (")", ",) "),
    ("e-4", "e−4"),
    ("9e", "9D"),
    ("5.25", "21/4"),
]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(SUBSTITUTIONS), max_size=6, unique=True))
def test_parse_spec_accepts_equivalent_text(substitutions):
    text = SPEC
    for old, new in substitutions:
        text = text.replace(old, new)
    assert parse_spec(text) == ("mie-gruneisen", PARAMETERS)


@settings(max_examples=150)
@given(
    start=st.integers(0, len(SPEC)),
    length=st.integers(0, 8),
    insert=st.text("(),=-−./#0e9a \0", max_size=3) | st.sampled_from(["nan", "inf", "e300", "e-300"]),
)
def test_load_model_raises_only_eos_error_for_corrupt_spec(start, length, insert):
    text = SPEC[:start] + insert + SPEC[start + length :]
    try:
        assert eosplug.load_model(text).rho_range[0] > 0
    except EosError:
        assert text != SPEC


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("tillotson(rho0=2.7, a=0.5, A=75)", "Write k1=75"),
        ("cubic-us-up(rho0=2.7, s=1.3)", "Write s1=1.3"),
        ("ideal-gas(gamma=1.4, Gamma=1.3)", "gamma is given twice"),
        ("ideal-gas(gamma=1,4)", "with a decimal point"),
        ("vinet(rho0=8.9, k0=140 GPa)", "SESAME units"),
        ("vinet(rho0=8.9, k0=10²)", "name=number"),
        ("ideal-gas(gamma=1/0)", "name=number"),
        ("ideal-gas(gamma=1.4", "one pair of parentheses"),
        ("ideal-gas(gamma=(1.4))", "one pair of parentheses"),
        ("ideal-gas gamma=1.4", "one pair of parentheses"),
        pytest.param(f"lead({' ' * MAX_SPEC_LENGTH})", f"at most {MAX_SPEC_LENGTH}", id="long"),
    ],
)
def test_load_rejects_invalid_spec(spec, message):
    with pytest.raises(EosError, match=message):
        eosplug.load(spec)


def test_is_spec_excludes_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("iron (copy)", "lead (k=1).model"):
        (tmp_path / name).touch()
        assert parse_spec(name) is None
    assert not any(map(is_spec, ["iron (copy)", "lead (k=1).model", "lead (2).eos", "lead grid.csv#P=GPa"]))
