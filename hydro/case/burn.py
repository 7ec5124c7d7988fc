"""The programmed burn of an explosive: its unburnt state, detonation speed and detonators."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eosplug.core.built_ins import REGISTRY_FILE, read_toml
from eosplug.core.catalog import parse_spec
from eosplug.core.closure import Closure
from eosplug.core.errors import EosError
from eosplug.core.state import Status
from eosplug.core.units import SESAME, Units, convert
from hydro.case import validation
from hydro.case.mesh import Mesh

MAX_DETONATORS = 1000  # per material; until it has burnt, each cell's cost is proportional to their number
_QUANTITIES = {"rho": "rho", "energy": "energy", "detonation_speed": "sound_speed"}
_HUGONIOT_VOLUME_RATIOS = np.linspace(0.5, 0.95, 181)  # these bracket the CJ point for gamma from 1 to 19
_HUGONIOT_ITERATIONS = 50
# The `Burn` constants of the built-in explosives, in SESAME units.
EXPLOSIVES = {
    name: entry["burn"] for name, entry in read_toml(REGISTRY_FILE)["materials"].items() if "burn" in entry
}


@dataclass(frozen=True)
class Detonator:
    """A point or a plane from which a detonation starts.

    Args:
        position: The point, or any point of the plane, within the mesh. In the case's length unit.
        time: When it fires, in the case's time unit. At least 0.
        normal: The plane's normal, of any length. The plane lights both of its sides. None gives a point.
    """

    position: tuple[float, ...]
    time: float = 0.0
    normal: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        validation.set_frozen_fields(
            self,
            position=validation.validate_vector("position", self.position),
            time=validation.validate_number("time", self.time, at_least=0),
        )
        if self.normal is not None:
            normal = validation.validate_vector("normal", self.normal)
            if not 0 < math.hypot(*normal) < math.inf:
                raise EosError(f"`normal` must have a finite length above 0, not {list(normal)}.")
            validation.set_frozen_fields(self, normal=normal)

    def validate_location(self, mesh: Mesh) -> None:
        mesh.validate_position(self.position)
        if self.normal is not None:
            validation.validate_axis_count("normal", self.normal, mesh.dimension_count)


@dataclass(frozen=True)
class Burn:
    """A programmed burn, in the case's units. A built-in explosive supplies all but `detonators`.

    Args:
        detonators: From 1 to 1000 `Detonator`s, or mappings of their fields.
        rho: The density of the unburnt explosive.
        energy: The specific energy of the products at `rho`.
        detonation_speed: The speed of the front.
    """

    detonators: Sequence[Detonator]
    rho: float | None = None
    energy: float | None = None
    detonation_speed: float | None = None

    def __post_init__(self) -> None:
        detonators = validation.parse_dataclass_list("detonators", Detonator, self.detonators, MAX_DETONATORS)
        if not detonators:
            raise EosError("`detonators` needs at least one entry.")
        validation.set_frozen_fields(self, detonators=detonators)
        for key in _QUANTITIES:
            if (value := getattr(self, key)) is not None:
                value = validation.validate_number(key, value, above=-math.inf if key == "energy" else 0)
                validation.set_frozen_fields(self, **{key: value})

    @property
    def state(self) -> dict[str, Any]:
        """The initial state of the explosive's regions."""
        return {"rho": self.rho, "energy": self.energy}

    def resolve_constants(self, source: Any, mesh: Mesh, units: Units) -> "Burn":
        """Return a copy with the defaults of the products `source`, after validating it against `mesh`."""
        for number, detonator in enumerate(self.detonators, 1):
            with validation.prefix_errors(f"detonators #{number}"):
                detonator.validate_location(mesh)
        missing_keys = [key for key in _QUANTITIES if getattr(self, key) is None]
        if not missing_keys:
            return self
        defaults = EXPLOSIVES.get(_get_model_name(source))
        if defaults is None:
            raise EosError(
                f"Give {' and '.join(f'`{key}`' for key in missing_keys)}, "
                f"or a built-in explosive as `eos`: {', '.join(EXPLOSIVES)}."
            )
        return replace(
            self, **{key: convert(defaults[key], _QUANTITIES[key], SESAME, units) for key in missing_keys}
        )

    def validate_products(self, closure: Closure) -> None:
        """Raise unless the products `closure` has a positive pressure at `rho` and `energy`."""
        lookup = closure(*self.state.values())
        if int(lookup.status) & Status.INVALID or not lookup.pressure > 0:
            raise EosError(
                f"`burn` needs products with a positive pressure, but {closure.name} gives "
                f"{float(lookup.pressure):g} at rho = {self.rho:g} and energy = {self.energy:g}."
            )


def _get_model_name(source: Any) -> str:
    """Return the name of the model or built-in material that `source` denotes, or else ""."""
    if isinstance(source, Closure):
        source = source.name
    elif isinstance(source, Mapping):
        source = source.get("model")
    spec = parse_spec(source) if isinstance(source, str) and "(" not in source else None
    return spec[0] if spec else ""


def compute_cj_speed(closure: Closure, rho: float, energy: float) -> float:
    """Return the Chapman-Jouguet speed: the lowest on the products' Hugoniot from `rho`, `energy` and P = 0.

    The result is infinite if the Hugoniot has no valid state.
    """
    volume_change = (1 - _HUGONIOT_VOLUME_RATIOS) / rho
    pressure = np.zeros_like(volume_change)
    for _ in range(_HUGONIOT_ITERATIONS):  # this diverges only far above the CJ pressure
        pressure = closure(rho / _HUGONIOT_VOLUME_RATIOS, energy + 0.5 * pressure * volume_change).pressure
    return math.sqrt(np.min(pressure / volume_change, where=pressure > 0, initial=math.inf)) / rho
