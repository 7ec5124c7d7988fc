"""What describes a material besides its states: its name, units, ranges and constants."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from eosplug.core.errors import EosError
from eosplug.core.units import REDUCED, SESAME, Units, convert, convert_constants, get_unit_system


@dataclass(frozen=True)
class Metadata:
    """The attributes that a material passes on to its tables, exports and corrections. See `Material`."""

    name: str
    units: Units
    rho_range: tuple[float, float]
    temperature_range: tuple[float, float]
    cavitation_density: float | None
    constants: dict[str, float]

    @classmethod
    def from_attributes(cls, source: object) -> "Metadata":
        return cls(*(getattr(source, field.name) for field in fields(cls)))

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Metadata":
        """Invert `to_json`. Other keys of `values` are ignored."""
        return cls(
            values["name"],
            get_unit_system(values["units"]),
            tuple(values["rho_range"]),
            tuple(values["temperature_range"]),
            values["cavitation_density"],
            values["constants"],
        )

    def to_json(self) -> dict[str, Any]:
        """Return the fields as `.eos` and ONNX files store them."""
        return {
            "name": self.name,
            "units": self.units.name,
            "rho_range": [float(bound) for bound in self.rho_range],
            "temperature_range": [float(bound) for bound in self.temperature_range],
            "cavitation_density": self.cavitation_density and float(self.cavitation_density),
            "constants": dict(self.constants),
        }

    def convert_units(self, units: Units) -> "Metadata":
        """Return this record in `units`. Raises EosError if only one of the two systems is reduced."""
        if (self.units == REDUCED) != (units == REDUCED):
            raise EosError(
                f"{self.name} is in {self.units.name} units, which do not convert to {units.name}."
            )
        factor = convert(1.0, "rho", self.units, units)
        return replace(
            self,
            units=units,
            rho_range=(factor * self.rho_range[0], factor * self.rho_range[1]),
            cavitation_density=self.cavitation_density and factor * self.cavitation_density,
            constants=convert_constants(self.constants, self.units, units),
        )


class MetadataMixin:
    """The fields of `Metadata` as plain attributes, so that a subclass may declare them in its body."""

    name: str
    units: Units = SESAME
    rho_range: tuple[float, float]
    temperature_range: tuple[float, float]
    cavitation_density: float | None = None
    constants: dict[str, float] = {}  # noqa: RUF012 (replaced, never changed in place)

    @property
    def metadata(self) -> Metadata:
        return Metadata.from_attributes(self)

    def _set_metadata(self, metadata: Metadata, **changes: Any) -> None:
        vars(self).update(vars(replace(metadata, **changes)))
