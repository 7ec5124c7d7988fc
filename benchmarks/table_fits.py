"""Fit half of the nodes of real tables with `fit_table`, and print the errors at the other half.

    python benchmarks/table_fits.py [NAME ...] [--seeds SEED ...] [--condensed]

The fit gets a file with every second isotherm of the table, and no labels. `--condensed` limits it to
0.9 to 3 times the ambient density and 300 to 1e5 K. Errors are in percent, at the 99% quantile of the nodes
on the other isotherms:

    box         P in that range, over max(|P|, 2 GPa)
    consistent  the same, at nodes where the file keeps the first law
    P           the same as `box`, over the model's whole range
    gas P       |P| alone as the scale, where P > 1e-9 GPa and the file is consistent
    e           over the larger of cv T and e minus its lowest value, with T of at least 300 K

`melting` is the worst error in T at the pressures of the plateaus between solid and liquid. `phases` is the
fraction of the nodes in the box at which the model has a mixture just where the file has a plateau, and
otherwise the file's side of the nearest plateau in T.
"""

import argparse
import logging
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent))

from file_reference import compute_cell_residuals, compute_valid_nodes
from imports import find_tables

import eosplug
from eosplug import formats

AMBIENT_DENSITIES = {
    "ANEOS_iron_S20": 8.06,
    "ANEOS_forsterite_S19": 3.22,
    "ANEOS_Fe85Si15_S20": 7.51,
    "AQUA_H20": 0.997,
    "SESAME_water_7154": 0.997,
    "SS08_water": 0.997,
    "coolprop-water": 0.997,
}
DEFAULT_NAMES = ("ANEOS_iron", "forsterite", "AQUA")
BOX_TEMPERATURE = (300.0, 1e5)
NODE_COUNT = 60_000
PLATEAU_TOLERANCE = 1e-5


def write_even_isotherms(grid, path):
    """Write every second isotherm of `grid`, and its last, as CSV. Return the mask of the others."""
    is_kept = np.arange(grid.temperature.size) % 2 == 0
    is_kept[-1] = True
    rho, temperature = np.meshgrid(grid.rho, grid.temperature[is_kept], indexing="ij")
    columns = [
        values.ravel() for values in (rho, temperature, grid.pressure[:, is_kept], grid.energy[:, is_kept])
    ]
    header = "rho (g/cm^3),T (K),P (GPa),e (MJ/kg)"
    np.savetxt(path, np.column_stack(columns), "%.10g", ",", header=header, comments="")
    return ~is_kept


def find_plateau_nodes(grid):
    is_flat = np.abs(np.diff(grid.pressure, axis=0)) <= PLATEAU_TOLERANCE * np.abs(grid.pressure[1:])
    return np.pad(is_flat, ((0, 1), (0, 0))) | np.pad(is_flat, ((1, 0), (0, 0)))


def find_melting_curve(grid, is_selected, is_plateau):
    """(P, T) of the least dense plateau above 1 bar and the dome, on each isotherm of the nodes selected."""
    is_melting = is_plateau & is_selected & (grid.pressure > 0.1)
    columns = np.flatnonzero(is_melting.any(axis=0))
    return grid.pressure[is_melting.argmax(axis=0)[columns], columns], grid.temperature[columns]


def compute_melting_error(model, pressure, temperature):
    """The worst relative error of the temperature at which the model's liquid begins, by bisection."""
    if not (len(pressure) and len(model.branches) > 1):
        return np.nan
    low, high = 0.8 * temperature, 1.25 * temperature
    for _ in range(14):
        middle = (low + high) / 2
        is_liquid = model.state(pressure=pressure, temperature=middle).phase == model.phases.index("liquid")
        low, high = np.where(is_liquid, low, middle), np.where(is_liquid, middle, high)
    return np.abs(low / temperature - 1).max()


def score_model(model, grid, is_held_out, box):
    rho, temperature = np.meshgrid(grid.rho, grid.temperature, indexing="ij")

    def mark_range(rho_range, temperature_range):
        is_inside = (rho >= rho_range[0]) & (rho <= rho_range[1]) & is_held_out
        return is_inside & (temperature >= temperature_range[0]) & (temperature <= temperature_range[1])

    is_box = mark_range(*box)
    is_plateau = find_plateau_nodes(grid)
    is_consistent = compute_valid_nodes(grid, compute_cell_residuals(grid))
    # A clamped corner has a pressure that is constant up to the highest density.
    is_clamped = np.logical_and.accumulate(is_plateau[::-1], axis=0)[::-1]
    is_scored = (
        mark_range(model.rho_range, model.temperature_range) & np.isfinite(grid.pressure) & ~is_clamped
    )
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(is_scored))[:NODE_COUNT]
    pressure, energy = grid.pressure.flat[nodes], grid.energy.flat[nodes]
    state = model.state(rho=rho.flat[nodes], temperature=temperature.flat[nodes])
    difference = np.abs(state.pressure - pressure)
    errors = difference / np.maximum(np.abs(pressure), 2.0)
    thermal = np.median(state.cv) * np.maximum(state.temperature, 300.0)
    in_box, consistent = is_box.flat[nodes], is_consistent.flat[nodes]
    is_gas = consistent & (pressure > 1e-9) & (state.rho < box[0][0] / 2)
    samples = {
        "box": errors[in_box],
        "consistent": errors[in_box & consistent],
        "P": errors,
        "gas P": difference[is_gas] / pressure[is_gas],
        "e": np.abs(state.energy - energy) / np.maximum(energy - energy.min(), thermal),
    }
    score = {name: np.quantile(values, 0.99) if values.size else np.nan for name, values in samples.items()}
    melting_pressure, melting_temperature = find_melting_curve(grid, is_box & ~is_clamped, is_plateau)
    score["melting"] = compute_melting_error(model, melting_pressure, melting_temperature)
    is_right = (state.isothermal_modulus == 0) == is_plateau.flat[nodes]
    if len(melting_pressure):
        is_solid = state.temperature < np.interp(pressure, melting_pressure, melting_temperature)
        is_bracketed = (pressure > melting_pressure[0]) & (pressure < melting_pressure[-1])
        has_solid = np.array(["solid" in name for name in model.phases])[state.phase]
        is_right &= is_plateau.flat[nodes] | ~is_bracketed | (is_solid == has_solid)
    score["phases"] = is_right[in_box].mean()
    return score, int(np.sum(~(state.cv > 0) | (state.status != 0)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=DEFAULT_NAMES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--condensed", action="store_true")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep the models")
    arguments = parser.parse_args()
    logging.getLogger("eosplug").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as directory:
        tables = find_tables(Path(directory))
        for name, ambient_rho in AMBIENT_DENSITIES.items():
            if name not in tables or not any(part in name for part in arguments.names):
                continue
            grid = formats.read(tables[name]())
            path = Path(directory, "half.csv")
            is_held_out = write_even_isotherms(grid, path)
            box = (0.9 * ambient_rho, 3 * ambient_rho), BOX_TEMPERATURE
            for seed in arguments.seeds:
                start, cpu_start = time.perf_counter(), time.process_time()
                model = eosplug.fit_table(path, *(box if arguments.condensed else ()), seed=seed)
                times = (
                    f"{time.perf_counter() - start:.0f} s ({time.process_time() - cpu_start:.0f} s of CPU)"
                )
                if arguments.save:
                    model.save(arguments.save / f"{name}-{seed}.model")
                score, unstable_count = score_model(model, grid, is_held_out, box)
                errors = ", ".join(f"{key} {100 * value:.3g}" for key, value in score.items())
                print(f"{name}, seed {seed}, {times}: {errors}; {unstable_count} unstable", flush=True)
                print(f"  {model.report.parameter_counts}", flush=True)


if __name__ == "__main__":
    main()
