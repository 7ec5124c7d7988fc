"""Writes this directory's tables. Run it with commit cde4881 on the path.

Each is an ideal gas with cv = 718 J/kg/K and R = 287 J/kg/K, tabulated in one system and stored in
another. The last is a fluid with a vapour dome.
"""

from pathlib import Path

import eosplug
from eosplug.models import Multiphase

SCALES = {"sesame": (1.0, 1e-6), "si": (1e3, 1.0), "cgs": (1.0, 1e4)}  # per g/cm^3 and per J/kg

for model_units, (density, energy) in SCALES.items():

    def compute_free_energy(rho, t, energy=energy):
        return energy * t * (287 * rho.log() + 718 * (1 - t.log()))

    model = eosplug.Helmholtz(
        compute_free_energy, (1e-3 * density, 2e-3 * density), (250, 400), "gas", model_units
    )
    table = eosplug.tabulate(model, tolerance=1e-4)
    for stored_units in ("si", "cgs"):
        table.in_units(stored_units).save(Path(__file__).with_name(f"{model_units}-as-{stored_units}.eos"))


def compute_fluid_energy(rho, t):
    """Van der Waals's carbon dioxide, in SI units."""
    return t * (188.5 * (rho / (1 - 0.97e-3 * rho)).log() + 650 * (1 - t.log())) - 188 * rho


fluid = Multiphase(
    "fluid", {"fluid": compute_fluid_energy}, (50, 800), (250, 400), None, {"reference_density": 700.0}, "si"
)
eosplug.tabulate(fluid, tolerance=1e-2, max_megabytes=0.1).save(Path(__file__).with_name("fluid-si.eos"))
