"""A material of a case: its equation of state, strength and spall limit."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import eosplug
from eosplug.core.built_ins import ALIASES, read_toml
from eosplug.core.catalog import ANALYTIC, BUILT_IN, get_parameter_quantity, is_spec, parse_spec
from eosplug.core.closure import Closure
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.material import Material as CoreMaterial
from eosplug.core.units import REDUCED, SESAME, Units, convert
from hydro.case import validation
from hydro.case.burn import Burn
from hydro.case.porosity import Porosity
from hydro.case.strength import JOHNSON_COOK, JOHNSON_COOK_MODEL, JohnsonCook

type EosSource = str | os.PathLike[str] | Mapping[str, Any] | Closure

VACUUM = "vacuum"
_SOURCE_KEYS = ("source", "material", "raw")
_STRENGTH_QUANTITIES = {
    **dict.fromkeys(("shear_modulus", "yield_stress", "max_yield"), "pressure"),
    "reference_density": "rho",
}
# In SESAME units, by parameter of a spec. A larger value was written in SI or cgs units.
_MAX_SPEC_VALUES = {"rho0": 100.0, "c0": 100.0} | dict.fromkeys(
    ("p_inf", "k0", "k1", "a", "b", "a1", "pc"), 1e7
)


@dataclass(frozen=True)
class Strength:
    """Steinberg-Guinan strength. With only the first two arguments, G and Y are constant.

    With η = rho / reference_density and plastic strain ε:

        G = shear_modulus (1 + pressure_hardening P / η^(1/3) - thermal_softening (T - 300 K))
        Y = min(yield_stress (1 + beta ε)^n, max_yield) G / shear_modulus
        Tm = melt_temperature exp(2 a (1 - 1/η)) η^(2 (gamma0 - a - 1/3))

    G and Y vanish in the liquid. Tm applies where the equation of state has no phase information.

    Args:
        shear_modulus: G at ambient conditions, in the case's pressure unit.
        yield_stress: The initial yield stress, in the case's pressure unit.
        max_yield: The limit of work hardening, in the case's pressure unit.
        beta: The work-hardening coefficient, dimensionless.
        n: The work-hardening exponent.
        pressure_hardening: (dG/dP) / G, per pressure unit.
        thermal_softening: -(dG/dT) / G, in 1/K.
        melt_temperature: Tm at `reference_density`, in K.
        gamma0: The Grüneisen parameter in the Lindemann law for Tm.
        a: The volume coefficient of `gamma0`, dimensionless.
        reference_density: In the case's density unit. If None, η = 1.
    """

    shear_modulus: float
    yield_stress: float
    max_yield: float | None = None
    beta: float = 0.0
    n: float = 0.0
    pressure_hardening: float = 0.0
    thermal_softening: float = 0.0
    melt_temperature: float | None = None
    gamma0: float = 1 / 3
    a: float = 0.0
    reference_density: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(field.default, float):
                validation.validate_number(field.name, value, at_least=0)
            elif value is not None:
                validation.validate_number(field.name, value, above=0)
        if self.max_yield is not None:
            validation.validate_number("max_yield", self.max_yield, at_least=self.yield_stress)

    def convert_units(self, units: Units) -> "Strength":
        """Return these constants converted from SESAME units to `units`."""
        changes = {
            name: convert(value, quantity, SESAME, units)
            for name, quantity in _STRENGTH_QUANTITIES.items()
            if (value := getattr(self, name)) is not None
        }
        # An inverse pressure converts in the opposite direction.
        changes["pressure_hardening"] = convert(self.pressure_hardening, "pressure", units, SESAME)
        return replace(self, **changes)


# The constants of the built-in materials, in SESAME units.
STEINBERG_GUINAN = {
    name: Strength(**values) for name, values in read_toml(Path(__file__).with_name("strengths.toml")).items()
}
NAMED_STRENGTHS: dict[str, Strength | JohnsonCook] = {**STEINBERG_GUINAN, **JOHNSON_COOK}
_STRENGTH_MODELS: dict[str, type[Strength | JohnsonCook]] = {
    "steinberg-guinan": Strength,
    JOHNSON_COOK_MODEL: JohnsonCook,
}


def _parse_strength(value: Any) -> Strength | JohnsonCook:
    """Return the strength of a table, whose `model` is Steinberg-Guinan by default."""
    model: type[Strength | JohnsonCook] = JohnsonCook if isinstance(value, JohnsonCook) else Strength
    if isinstance(value, Mapping) and "model" in value:
        value = dict(value)
        name = validation.validate_choice("strength model", value.pop("model"), _STRENGTH_MODELS)
        model = _STRENGTH_MODELS[name]
    elif isinstance(value, Mapping) and "yield_stress" not in value and {"b", "c", "m"} & {*value}:
        raise EosError(f'`strength` has Johnson-Cook constants. Add `model = "{JOHNSON_COOK_MODEL}"` to it.')
    return validation.parse_dataclass("strength", model, value)


@dataclass(frozen=True)
class Material:
    """A material's equation of state, strength and spall limit.

    Args:
        eos: A SOURCE, "vacuum", a `Closure`, or a mapping: {model = "ideal-gas", gamma = 1.4} for an analytic
            model in the case's units, or {source = "library.ses", material = 3720} for one of a library.
        strength: A `Strength` or a `JohnsonCook`, a mapping of its fields, or the name of a built-in set.
        spall: The maximum tension, as a positive number in the case's pressure unit.
        raw: Whether to run another code's table with its own values, without making it consistent.
        porosity: A `Porosity` or a mapping of its fields. `eos`, `strength` and `spall` are the matrix's.
        burn: A `Burn`, or a mapping of its fields, for an explosive whose products are `eos`.
    """

    eos: EosSource
    strength: Strength | JohnsonCook | str | Mapping[str, Any] | None = None
    spall: float | None = None
    raw: bool = False
    porosity: Porosity | Mapping[str, float] | None = None
    burn: Burn | Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.eos, Mapping):
            _validate_eos_table(self.eos)
        else:
            _validate_source("eos", self.eos)
        validation.validate_boolean("raw", self.raw)
        if self.is_vacuum and (keys := [key for key, value in vars(self).items() if value and key != "eos"]):
            raise EosError(f"A vacuum has no `{keys[0]}`.")
        if self.burn is not None:
            validation.set_frozen_fields(self, burn=validation.parse_dataclass("burn", Burn, self.burn))
            if keys := [key for key in ("strength", "spall", "porosity") if getattr(self, key) is not None]:
                raise EosError(f"An explosive has no `{keys[0]}`. Remove it, or `burn`.")
        if isinstance(self.strength, str):
            name = ALIASES.get(self.strength.lower(), self.strength)
            validation.set_frozen_fields(
                self, strength=validation.validate_choice("strength", name, NAMED_STRENGTHS)
            )
        elif self.strength is not None:
            validation.set_frozen_fields(self, strength=_parse_strength(self.strength))
        if self.porosity is not None:
            validation.set_frozen_fields(
                self, porosity=validation.parse_dataclass("porosity", Porosity, self.porosity)
            )
        if self.spall is not None:
            validation.set_frozen_fields(
                self, spall=validation.validate_number("spall", self.spall, at_least=0)
            )

    @property
    def is_vacuum(self) -> bool:
        return isinstance(self.eos, str) and self.eos.strip().lower() == VACUUM

    @property
    def is_raw(self) -> bool:
        """Whether `raw` is set, beside `eos` or in its table."""
        return self.raw or self._get_source()[2]

    @property
    def max_pore_ratio(self) -> float:
        """The initial volume of the pores over that of the matrix."""
        return self.porosity.alpha0 - 1.0 if isinstance(self.porosity, Porosity) else 0.0

    def convert_to_matrix(self, variables: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
        """Return the arguments of `Closure.state` for a region's state `variables`, and the distension."""
        if isinstance(self.porosity, Porosity):
            return self.porosity.convert_to_matrix(variables)
        return dict(variables), 1.0

    def has_foreign_table(self) -> bool:
        """Whether `eos` is the file of another code's table, which can run raw."""
        from eosplug.sources.loading import is_foreign_table

        return not self.is_vacuum and is_foreign_table(*self._get_source()[:2])

    def load_closure(self, units: Units) -> "Closure":
        """Load the equation of state in `units`."""
        source, library_material, _ = self._get_source()
        is_direct = source is self.eos  # not given by a `source` key
        if is_direct and isinstance(source, Mapping):
            source = _format_model_spec(source, units)
        elif is_direct and not isinstance(source, str | os.PathLike):
            if source.units.name != units.name:
                raise EosError(f"`eos` is in {source.units.name} units, but the case is in {units.name}.")
            if not self.raw:
                return source
        elif units not in (SESAME, REDUCED):
            _validate_spec_units(source, units)
        return eosplug.load(source, units=units.name, material=library_material, raw=self.is_raw)

    def find_model_source(self, units: Units) -> "str | os.PathLike[str] | None":
        """Return the SOURCE that names `eos` alone, or None for a closure or one material of a library."""
        source, library_material, _ = self._get_source()
        if isinstance(source, Mapping):
            return _format_model_spec(source, units)
        return source if isinstance(source, str | os.PathLike) and library_material is None else None

    def _get_source(self) -> tuple[Any, Any, Any]:
        """Return (source, material, raw) from a mapping `eos`, or else (`eos`, None, False)."""
        if isinstance(self.eos, Mapping) and "source" in self.eos:
            return self.eos["source"], self.eos.get("material"), self.eos.get("raw", False)
        return self.eos, None, False


def _validate_source(key: str, source: Any) -> None:
    if not isinstance(source, str | os.PathLike | Closure) or not str(source).strip():
        raise EosError(f"`{key}` must be a name, a path, a table or a Closure, not {source!r}.")


def _validate_eos_table(table: Mapping[str, Any]) -> None:
    if "source" in table:
        for key in table:
            if key not in _SOURCE_KEYS:
                raise make_unknown_name_error("key of `eos`", key, _SOURCE_KEYS)
        if not isinstance(table["source"], CoreMaterial):
            _validate_source("source", table["source"])
        validation.validate_text("material", table.get("material"))
        validation.validate_boolean("raw", table.get("raw", False))
    elif "model" in table:
        _format_model_spec(table, SESAME)
    else:
        raise EosError('A table for `eos` needs a `model` such as "ideal-gas", or a `source`.')


def _validate_spec_units(source: Any, units: Units) -> None:
    """Reject a spec whose numbers are evidently in the case's `units`, since a spec is in SESAME units."""
    name, parameters = (is_spec(source) and parse_spec(source)) or ("", {})
    for key, value in parameters.items():
        if value > _MAX_SPEC_VALUES.get(key, math.inf):
            raise EosError(
                f"The numbers in a spec are in SESAME units, where {key} = {value:g} is far too large. "
                f'For {units.name} units, write eos = {{ model = "{name}", {key} = {value:g}, ... }}.'
            )


def _format_model_spec(table: Mapping[str, Any], units: Units) -> str:
    """Return an analytic model's SOURCE string, in SESAME units, from its parameters in `units`."""
    model = validation.validate_choice("model", table["model"], (*ANALYTIC, *BUILT_IN, *ALIASES))
    arguments = []
    for key, value in table.items():
        if key != "model":
            number = validation.validate_number(key, value)
            if units not in (SESAME, REDUCED):
                number = convert(number, get_parameter_quantity(model, str(key).lower()), units, SESAME)
            arguments.append(f"{key}={number!r}")
    return f"{model}({', '.join(arguments)})"
