"""Interfaces between tabulated materials at unequal temperatures, advected at uniform P and u."""

import numpy as np
from common import create_panels, run_from_command_line

import hydro
from hydro.simulation import Simulation

VELOCITY = 1.0, 0.5  # km/s
# name: (pressure in GPa, the outer material and its temperature, the inner material and its temperature)
PAIRS = {
    "tantalum in molten lead": (1.0, "lead", 2000.0, "tantalum", 300.0),
    "copper in hot air": (1e-4, "air", 1500.0, "copper", 300.0),
    "hot air in lead": (1e-4, "lead", 300.0, "air", 3000.0),
}


def measure_thickness(fraction):
    """Return the maximum number of mixed cells per interface on the three central rows along x."""
    middle = fraction.reshape(len(fraction), -1)
    middle = middle[:, max(0, middle.shape[1] // 2 - 1) :][:, :3]
    return int(((middle > 1e-6) & (middle < 1 - 1e-6)).sum(axis=0).max() + 1) // 2


def advect_disc(pressure, outer, outer_temperature, inner, inner_temperature, axis_count, cells):
    """Advect a disc across a periodic box to its start. Return the final fields and the errors."""
    state = {"pressure": pressure, "velocity": VELOCITY[:axis_count]}
    regions = [
        hydro.Region(outer, temperature=outer_temperature, **state),
        hydro.Region(
            inner, temperature=inner_temperature, disc=hydro.Disc([0.5] * axis_count, 0.26), **state
        ),
    ]
    mesh = hydro.Mesh([cells] * axis_count, [0] * axis_count, [1] * axis_count, "periodic")
    simulation = Simulation(hydro.Case(2.0, mesh, {name: {"eos": name} for name in (outer, inner)}, regions))
    start = simulation.extract_fields()
    simulation.advance_to(2.0)
    end = simulation.extract_fields()
    return end, {
        "pressure": np.abs(end.pressure / pressure - 1).max(),
        "velocity": np.abs(end.velocity.T / VELOCITY[:axis_count] - 1).max(),
        "cells thick": measure_thickness(end.volume_fraction[1]),
        "shape": np.abs(end.volume_fraction[1] - start.volume_fraction[1]).sum()
        / start.volume_fraction[1].sum(),
    }


def main(output_directory):
    figure, grid = create_panels(1, len(PAIRS), height=3)
    results = {}
    for axes, (name, pair) in zip(grid, PAIRS.items(), strict=True):
        _, results[f"{name}, 1D"] = advect_disc(*pair, 1, 101)
        fields, results[f"{name}, 2D"] = advect_disc(*pair, 2, 48)
        image = axes.imshow(fields.temperature.T, "inferno", origin="lower", extent=(0, 1, 0, 1))
        figure.colorbar(image, label="K")
        axes.set(title=name, xlabel="x (mm)")
    figure.savefig(output_directory / "interfaces.png")
    return results


if __name__ == "__main__":
    run_from_command_line(main)
