"""The input of the writers of density x temperature tables."""

from collections.abc import Mapping
from typing import NamedTuple

from eosplug.core.state import Array, State
from eosplug.core.units import Units
from eosplug.core.version import __version__

CONSTANTS = ("atomic_number", "atomic_mass", "reference_density")  # the first two are means per atom
_MAX_TITLE_LENGTH = 120


class SampledTable(NamedTuple):
    """A material's states, indexed [rho, T], in SESAME units."""

    name: str
    rho: Array
    temperature: Array
    state: State
    constants: dict[str, float]  # any of `CONSTANTS`
    notes: tuple[str, ...] = ()  # how these values differ from the material's

    def format_ranges(self, units: Units) -> str:
        rho = self.rho * units.density
        temperature = self.temperature
        densities = f"{rho[0]:.6g} to {rho[-1]:.6g} {units.labels['rho']}"
        return f"{densities}, {temperature[0]:.6g} to {temperature[-1]:.6g} K"

    @property
    def title(self) -> str:
        """The name as one line of ASCII, which is valid in any header."""
        return " ".join(self.name.encode("ascii", "replace").decode().split())[:_MAX_TITLE_LENGTH]

    @property
    def origin(self) -> str:
        return f"Written by eosplug {__version__}."


def describe_unknown_constants(constants: Mapping[str, float], placeholder: float) -> list[str]:
    """Return a note that lists which of `CONSTANTS` are written as `placeholder`, if any are."""
    unknown = [name.replace("_", " ") for name in CONSTANTS if name not in constants]
    return [f"Unknown, and written as {placeholder}: {', '.join(unknown)}."] if unknown else []
