"""Iron on iron with Stewart's ANEOS table, through `eosplug run`, against the Hugoniot of the raw file.

Usage: python iron_impact.py DIRECTORY NEW-SESAME-STD.TXT
"""

import h5py
import numpy as np
from common import CASES, COMPUTED, EXACT, create_panels, run_from_command_line
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import brentq

import eosplug.cli
import eosplug.formats

SPEEDS = 2.0, 6.0, 12.0  # km/s


def compute_raw_hugoniot(grid, up):
    """Pressure, density and shock speed, by linear interpolation of the file's own P and e."""
    pressure, energy = (
        RegularGridInterpolator((grid.rho, grid.temperature), f) for f in (grid.pressure, grid.energy)
    )
    rho0 = brentq(lambda rho: pressure((rho, 298.15)) - 1e-4, 7.5, 8.5)
    shocked_energy = energy((rho0, 298.15)) + up**2 / 2

    def compute_pressure(rho):
        if energy((rho, 298.15)) > shocked_energy:
            return np.inf  # the shocked energy is below the 298.15 K isotherm
        return pressure((rho, brentq(lambda t: energy((rho, t)) - shocked_energy, 298.15, 2e5)))

    rho = brentq(
        lambda rho: min(compute_pressure(rho), 1e5) * (1 / rho0 - 1 / rho) - up**2, 1.01 * rho0, 2.5 * rho0
    )
    return float(compute_pressure(rho)), rho, up / (1 - rho0 / rho)


def run_impact(output_directory, table, speed):
    """Return the pressure, density and shock speed of a run at impact `speed`."""
    case = output_directory / f"iron-{speed:g}.toml"
    text = (CASES / "iron_impact.toml").read_text().replace("[6.0]", f"[{speed}]")
    case.write_text(text.replace("6 km/s", f"{speed:g} km/s"))
    if eosplug.cli.main(["run", str(case), "--eos", f"iron={table}", "--out", str(case.with_suffix(""))]):
        raise SystemExit(2)
    with h5py.File(case.with_suffix("") / "final.h5") as file:
        x = file["x"][()]
        rho = file["rho"][()]
        pressure = file["pressure"][()]
        time = file.attrs["time"]
    contact = speed / 2 * time
    front = x[pressure > np.interp(contact, x, pressure) / 2][-1] + (x[1] - x[0]) / 2
    plateau = np.abs(x - (contact + front) / 2) < (front - contact) / 4
    return pressure[plateau].mean(), rho[plateau].mean(), front / time


def main(output_directory, table):
    grid = eosplug.formats.read(table)
    computed = np.array([run_impact(output_directory, table, speed) for speed in SPEEDS])
    errors = np.abs(computed / [compute_raw_hugoniot(grid, speed / 2) for speed in SPEEDS] - 1)

    up = np.linspace(0.5, 6.5, 13)
    pressure, rho, shock_speed = np.transpose([compute_raw_hugoniot(grid, speed) for speed in up])
    figure, (left, right) = create_panels(1, 2, height=3)
    left.plot(rho, pressure, **EXACT | {"label": "the file's Hugoniot"})
    left.plot(computed[:, 1], computed[:, 0], **COMPUTED | {"markersize": 12})
    left.set(xlabel="density (g/cm³)", ylabel="pressure (GPa)")
    left.legend()
    right.plot(up, shock_speed, **EXACT)
    right.plot(np.divide(SPEEDS, 2), computed[:, 2], **COMPUTED | {"markersize": 12})
    right.set(xlabel="particle speed (km/s)", ylabel="shock speed (km/s)")
    figure.savefig(output_directory / "iron_impact.png")
    names = "pressure", "rho", "shock speed"
    return {speed: dict(zip(names, row, strict=True)) for speed, row in zip(SPEEDS, errors, strict=True)}


if __name__ == "__main__":
    run_from_command_line(main)
