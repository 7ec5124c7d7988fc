"""Unit systems. Each is consistent: pressure = density x energy, and energy = speed squared."""

from typing import NamedTuple

from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.state import Array

# Each quantity's powers of density and of speed.
DIMENSIONS = {
    "rho": (1, 0),
    "specific_volume": (-1, 0),
    "pressure": (1, 2),
    "attraction": (-1, 2),  # van der Waals's a
    **dict.fromkeys(("energy", "entropy", "cv", "cp"), (0, 2)),
    "sound_speed": (0, 1),
    # The same in every system. A molar mass is in g/mol.
    **dict.fromkeys(("temperature", "gruneisen", "molar_mass", "number"), (0, 0)),
}


class Units(NamedTuple):
    """Multiply a value in SESAME units by a field to get it in this system. Temperature is in K."""

    name: str
    density: float
    speed: float
    labels: dict[str, str]

    @property
    def energy(self) -> float:
        return self.speed**2

    @property
    def pressure(self) -> float:
        return self.density * self.energy

    def get_factor(self, quantity: str) -> float:
        """Return the factor from SESAME units for `quantity`, a key of `DIMENSIONS`, or raise `EosError`."""
        if quantity not in DIMENSIONS:
            raise make_unknown_name_error("quantity", quantity, DIMENSIONS)
        density_power, speed_power = DIMENSIONS[quantity]
        return self.density**density_power * self.speed**speed_power


def _make_labels(rho: str, pressure: str, energy: str, speed: str, temperature: str = "K") -> dict[str, str]:
    return {
        "rho": rho,
        "pressure": pressure,
        "energy": energy,
        "entropy": f"{energy}/{temperature}",
        "temperature": temperature,
        "sound_speed": speed,
    }


SESAME = Units("sesame", 1.0, 1.0, _make_labels("g/cm^3", "GPa", "MJ/kg", "km/s"))
SI = Units("si", 1e3, 1e3, _make_labels("kg/m^3", "Pa", "J/kg", "m/s"))
CGS = Units("cgs", 1.0, 1e5, _make_labels("g/cm^3", "dyn/cm^2", "erg/g", "cm/s"))
# A model fluid with no length, energy or mass scale. It converts to no other system.
REDUCED = Units(
    "reduced", 1.0, 1.0, _make_labels("m/sigma^3", "eps/sigma^3", "eps/m", "(eps/m)^0.5", "(eps/k)")
)
SYSTEMS = {system.name: system for system in (SESAME, SI, CGS, REDUCED)}

GAS_CONSTANT = 8.31446261815324e-3  # divided by a molar mass in g/mol, this is in MJ/kg/K
AMBIENT_PRESSURE = 1e-4  # GPa
AMBIENT_TEMPERATURE = 298.15  # K


def get_unit_system(name: str) -> Units:
    """Return the system called `name`, in any letter case."""
    if str(name).lower() not in SYSTEMS:
        raise make_unknown_name_error("units", name, SYSTEMS)
    return SYSTEMS[name.lower()]


def convert[Value: (float, Array)](values: Value, quantity: str, source: Units, target: Units) -> Value:
    """Convert values between two unit systems.

    Args:
        values: A number or an array, in the `source` system.
        quantity: A key of `DIMENSIONS`, such as "rho" or "pressure".
        source: `SESAME`, `SI`, `CGS` or `REDUCED`.
        target: The system of the result.

    Raises:
        EosError: If `quantity` is unknown, or exactly one of the systems is `REDUCED`.
    """
    if (source == REDUCED) != (target == REDUCED):
        raise EosError(f"{source.name} units do not convert to {target.name} units.")
    return values * target.get_factor(quantity) / source.get_factor(quantity)


def convert_constants(constants: dict[str, float], source: Units, target: Units) -> dict[str, float]:
    """Return a copy of a material's `constants` in the `target` system. Only the density has a dimension."""
    converted = dict(constants)
    if "reference_density" in converted:
        converted["reference_density"] *= convert(1.0, "rho", source, target)
    return converted
