"""Import real tables, and print the worst errors against each file's own nodes.

    python benchmarks/imports.py [NAME ...] [--states N] [--verbose]

Each NAME selects the tables whose names contain it. Errors are in percent. Where the two interpolations of
`file_reference` differ, an error is the distance outside the interval that they span.
"""

import argparse
import functools
import importlib.util
import logging
import resource
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parent))

from file_reference import HUGONIOT_SPEEDS, ONE_BAR, RELEASE_SPEEDS, compute_reference

from eosplug import formats
from eosplug.core.errors import EosError
from eosplug.core.state import Status

SHARED = Path(__file__).parents[2] / "shared"
FAULT_INPUTS = ("cold-dense-corner", "frozen-cold-rows", "solid-without-tension", "tension-cut-when-warm")
NODE_TOLERANCE = 0.01
# A node's errors are relative to max(|P|, 1e-3 rho dP/drho, 1e-9 rho cv T) and to max(|e|, 0.05 cv T).
MODULUS_FLOOR = 1e-3
THERMAL_PRESSURE_FLOOR = 1e-9
THERMAL_ENERGY_FLOOR = 0.05
VAPOUR_PRESSURES = ONE_BAR * np.array([1e-4, 1e-2, 0.1, 1.0, 10.0, 100.0])
MELTING_HALF_WIDTH = 0.005  # the latent heat must be absorbed within this fraction of the melting temperature


def make_density_axis(minimum, maximum, count):
    """Half of the nodes are logarithmic, up to 5% of `maximum`, and the remainder are uniform."""
    logarithmic = np.geomspace(minimum, 0.05 * maximum, count // 2, endpoint=False)
    return np.r_[logarithmic, np.linspace(0.05 * maximum, maximum, count - count // 2)]


# name: (CoolProp fluid, densities in g/cm^3, temperatures in K)
COOLPROP_GRIDS = {
    "coolprop-water": ("Water", make_density_axis(1e-6, 1.3, 241), np.geomspace(275, 1273, 111)),
    "coolprop-water-log": ("Water", np.geomspace(1e-6, 1.3, 241), np.linspace(275, 1375, 111)),
    "coolprop-co2": ("CarbonDioxide", make_density_axis(1e-5, 1.4, 150), np.geomspace(220, 2000, 80)),
    "coolprop-nitrogen": ("Nitrogen", make_density_axis(1e-6, 1.0, 100), np.geomspace(65, 2000, 140)),
    "coolprop-toluene": ("Toluene", make_density_axis(1e-7, 1.2, 180), np.linspace(200, 700, 61)),
}


class Score(NamedTuple):
    """Worst relative errors, which are NaN where the file has no reference and infinite where `eos` fails.

    The `*_speed` fields give the particle speed of the worst error, and `*_residual` the file's there.
    """

    ambient_rho: float
    ambient_sound_speed: float
    hugoniot_pressure: float
    hugoniot_pressure_speed: float
    hugoniot_residual: float
    hugoniot_temperature: float
    hugoniot_temperature_speed: float
    release_rho: float  # of the isentropes that end condensed
    release_speed: float
    release_residual: float
    expanded_release_rho: float  # of those that end in the dome or the gas
    expanded_release_speed: float
    expanded_release_residual: float
    melting_temperature: float
    melting_heat: float
    vapour_pressure: float
    vaporisation_heat: float
    pressure_fraction: float  # of the valid nodes: P(rho, T) is within NODE_TOLERANCE
    pressure_at_energy_fraction: float  # P(rho, e)
    energy_fraction: float  # e(rho, T)
    soft_count: int


def sample_coolprop_grid(fluid, rho, temperature, path):
    """Write CoolProp's equilibrium states at `rho` x `temperature` to the CSV file `path`, and return it."""
    import CoolProp

    state = CoolProp.AbstractState("HEOS", fluid)
    lines = ["rho (g/cm^3),T (K),P (GPa),e (MJ/kg),s (MJ/kg/K)"]
    for density in rho:
        for node_temperature in temperature:
            try:
                state.update(CoolProp.DmassT_INPUTS, 1e3 * density, node_temperature)
                values = f"{state.p() / 1e9:.12g},{state.umass() / 1e6:.12g},{state.smass() / 1e6:.12g}"
            except ValueError:
                values = ",,"
            lines.append(f"{density:.12g},{node_temperature:.12g},{values}")
    Path(path).write_text("\n".join(lines) + "\n")
    return Path(path)


def find_tables(output_directory):
    """{name: a function that returns the table's path}. CoolProp grids go to `output_directory`."""
    paths = [SHARED / "faults" / "inputs" / f"{name}.csv" for name in FAULT_INPUTS]
    if woma := importlib.util.find_spec("woma"):
        paths = sorted((Path(woma.origin).parent / "data").glob("*.txt")) + paths
    named_paths = {path.stem: path for path in paths}
    named_paths |= {f"{p.parent.name}-STD": p for p in SHARED.glob("data/tables/*/NEW-SESAME-STD.TXT")}
    tables = {name: functools.partial(Path, path) for name, path in named_paths.items() if path.exists()}
    for name, inputs in COOLPROP_GRIDS.items():
        tables[name] = functools.partial(sample_coolprop_grid, *inputs, output_directory / f"{name}.csv")
    return tables


def compute_interval_error(actual, expected):
    """The relative distance of `actual` outside the interval that the rows of `expected` span.

    It is NaN where any row is NaN, and infinite where only `actual` is.
    """
    lower = np.min(expected, axis=0)
    upper = np.max(expected, axis=0)
    nearest = np.clip(actual, lower, upper)
    return np.where(np.isnan(lower), np.nan, np.nan_to_num(np.abs(actual / nearest - 1), nan=np.inf))


def select_max_error(errors, *labels):
    """The largest of `errors` and each of `labels` at its index, or NaNs if every error is NaN."""
    if np.isnan(errors).all():
        return (np.nan,) * (1 + len(labels))
    index = np.nanargmax(errors)
    return tuple(float(values[index]) for values in (errors, *labels))


def evaluate_fields(function, *names):
    """The fields `names` of the state `function()`, or NaNs if the material has no such state."""
    try:
        state = function()
    except EosError:
        return [np.nan] * len(names)
    return [float(getattr(state, name)) for name in names]


def compute_shock_states(eos, reference):
    """Rows of P and T over `HUGONIOT_SPEEDS`, from the material's own ambient state."""
    states = np.full((2, len(HUGONIOT_SPEEDS)), np.nan)
    for k in np.flatnonzero(np.isfinite(reference.hugoniot[0].rho)):
        shock = functools.partial(eos.hugoniot, HUGONIOT_SPEEDS[k])
        states[:, k] = evaluate_fields(shock, "pressure", "temperature")
    return states


def compute_release_densities(eos, reference):
    densities = np.full(len(RELEASE_SPEEDS), np.nan)
    for k in np.flatnonzero(np.isfinite(reference.release[0].rho)):
        (densities[k],) = evaluate_fields(
            lambda up=RELEASE_SPEEDS[k]: eos.isentrope(eos.hugoniot(up), ONE_BAR), "rho"
        )
    return densities


def score_waves(eos, reference):
    """The first 13 fields of `Score`."""
    if not reference.ambient:
        return (np.nan,) * 13
    ambient = evaluate_fields(eos.ambient, "rho", "sound_speed")
    ambient_errors = compute_interval_error(ambient, [(a.rho, a.sound_speed) for a in reference.ambient])
    expected = [(h.pressure, h.temperature) for h in reference.hugoniot]
    shock_errors = compute_interval_error(compute_shock_states(eos, reference), expected)
    release_errors = compute_interval_error(
        compute_release_densities(eos, reference), [release.rho for release in reference.release]
    )
    is_condensed = np.all([release.is_condensed for release in reference.release], axis=0)
    release_labels = RELEASE_SPEEDS, reference.release[-1].residual
    return (
        *map(float, ambient_errors),
        *select_max_error(shock_errors[0], HUGONIOT_SPEEDS, reference.hugoniot[-1].residual),
        *select_max_error(shock_errors[1], HUGONIOT_SPEEDS),
        *select_max_error(np.where(is_condensed, release_errors, np.nan), *release_labels),
        *select_max_error(np.where(is_condensed, np.nan, release_errors), *release_labels),
    )


def score_melting(eos, melting):
    """Errors of the temperature where e(T) at 1 bar passes half of the latent heat, and of the jump there."""
    if melting is None:
        return np.nan, np.nan
    temperatures = np.mean(melting.temperature_bounds) * np.linspace(0.8, 1.2, 2001)
    energies = eos.state(pressure=ONE_BAR, temperature=temperatures).energy
    is_molten = energies >= melting.mean_energy
    if is_molten[0] or not is_molten.any():
        return np.inf, np.inf
    temperature = temperatures[np.argmax(is_molten)]
    window = temperature * (1 + MELTING_HALF_WIDTH * np.array([-1, 1]))
    latent_heat = np.diff(np.interp(window, temperatures, energies) - melting.heat_capacity * window)[0]
    return (
        float(compute_interval_error(temperature, melting.temperature_bounds)),
        float(compute_interval_error(latent_heat, [melting.latent_heat])),
    )


def score_dome(eos, dome):
    """Errors of the vapour pressure and the latent heat, on the isotherms nearest to `VAPOUR_PRESSURES`."""
    candidates = np.flatnonzero(dome.condensed_rho > 10 * dome.vapour_rho)
    if not candidates.size:
        return np.nan, np.nan
    distances = np.abs(np.log(dome.pressure[candidates, None] / VAPOUR_PRESSURES))
    temperature, expected_pressure, vapour_rho, condensed_rho, expected_heat = (
        values[np.unique(candidates[distances.argmin(axis=0)])] for values in dome
    )
    pressure = eos.evaluate_at_temperature(np.sqrt(vapour_rho * condensed_rho), temperature).pressure
    vapour, condensed = (eos.state(pressure=f * pressure, temperature=temperature) for f in (0.999, 1.001))
    latent_heat = vapour.energy - condensed.energy + pressure * (1 / vapour.rho - 1 / condensed.rho)
    return (
        *select_max_error(compute_interval_error(pressure, [expected_pressure])),
        *select_max_error(compute_interval_error(latent_heat, [expected_heat])),
    )


def compute_node_errors(grid, eos):
    """Relative errors [rho, T] of P(rho, T), P(rho, e) and e(rho, T) at every node of `grid`."""
    rho, temperature = np.meshgrid(grid.rho, grid.temperature, indexing="ij")
    modulus = rho * np.abs(np.gradient(grid.pressure, axis=0) / np.gradient(rho, axis=0))
    thermal_energy = temperature * np.abs(np.gradient(grid.energy, axis=1) / np.gradient(temperature, axis=1))
    pressure_floor = np.fmax(MODULUS_FLOOR * modulus, THERMAL_PRESSURE_FLOOR * rho * thermal_energy)
    pressure_scale = np.fmax(np.abs(grid.pressure), pressure_floor)
    energy_scale = np.fmax(np.abs(grid.energy), THERMAL_ENERGY_FLOOR * thermal_energy)
    state = eos.evaluate_at_temperature(rho, temperature)
    with np.errstate(all="ignore"):
        return (
            np.abs(state.pressure - grid.pressure) / pressure_scale,
            np.abs(eos(rho, grid.energy).pressure - grid.pressure) / pressure_scale,
            np.abs(state.energy - grid.energy) / energy_scale,
        )


def score_nodes(grid, eos, valid_nodes):
    """The fraction of `valid_nodes` within `NODE_TOLERANCE`, for each result of `compute_node_errors`."""
    if not valid_nodes.any():
        return np.nan, np.nan, np.nan
    return [
        float(np.mean(errors[valid_nodes] <= NODE_TOLERANCE)) for errors in compute_node_errors(grid, eos)
    ]


def count_soft_states(grid, eos, state_count, seed=0):
    """SOFT states in the range of `eos`. Half are log-uniform, and half follow the density of the nodes."""
    generator = np.random.default_rng(seed)
    soft_count = 0

    def sample_axis(nodes, bounds, count):
        knots = np.log(np.r_[bounds[0], nodes[(nodes > bounds[0]) & (nodes < bounds[1])], bounds[1]])
        indices = generator.uniform(0, len(knots) - 1, count // 2)
        uniform = generator.uniform(knots[0], knots[-1], count - count // 2)
        return np.exp(np.r_[np.interp(indices, np.arange(len(knots)), knots), uniform])

    for start in range(0, state_count, 1_000_000):
        count = min(state_count - start, 1_000_000)
        rho = sample_axis(grid.rho, eos.rho_range, count)
        state = eos.evaluate_at_temperature(rho, sample_axis(grid.temperature, eos.temperature_range, count))
        soft_count += np.count_nonzero((state.status | eos(rho, state.energy).status) & int(Status.SOFT))
    return int(soft_count)


def score_import(grid, eos, reference, state_count=1_000_000):
    """The `Score` of the material `eos`, in SESAME units, against `reference = compute_reference(grid)`."""
    return Score(
        *score_waves(eos, reference),
        *score_melting(eos, reference.melting),
        *score_dome(eos, reference.dome),
        *score_nodes(grid, eos, reference.valid_nodes),
        count_soft_states(grid, eos, state_count),
    )


HEADER = (
    f"{'table':22}{'rho0':>6}{'c0':>6}{'Hug P@up(res)':>17}{'Hug T@up':>11}{'release@up(res)':>17}"
    f"{'expanded@up(res)':>17}{'Tmelt':>6}{'Lmelt':>6}{'Pvap':>6}{'Lvap':>6}{'valid':>6}"
    f"{'P(T)':>7}{'P(e)':>7}{'e':>7}{'SOFT':>7}{'s':>6}{'MB':>6}{'RSS':>6}"
)


def format_percent(value):
    if np.isnan(value):
        return "-"
    percent = 100 * value
    return f"{percent:.0e}" if percent >= 1e4 else f"{percent:.{2 if percent < 10 else 0}f}"


def format_max_error(error, speed, residual=None):
    if np.isnan(error):
        return "-"
    return f"{format_percent(error)}@{speed:g}" + ("" if residual is None else f"({100 * residual:.1f})")


def format_score(score, valid_fraction):
    return (
        "".join(f"{format_percent(error):>6}" for error in score[:2])
        + f"{format_max_error(*score[2:5]):>17}{format_max_error(*score[5:7]):>11}"
        + f"{format_max_error(*score[7:10]):>17}{format_max_error(*score[10:13]):>17}"
        + "".join(f"{format_percent(value):>6}" for value in (*score[13:17], valid_fraction))
        + "".join(f"{100 * fraction:7.2f}" for fraction in score[17:20])
        + f"{score.soft_count:7d}"
    )


def print_curves(eos, reference):
    """Print each wave state as imported, then by each interpolation of the file, then the file's residual."""
    print(f"  ambient {evaluate_fields(eos.ambient, 'rho', 'sound_speed')}", *reference.ambient, sep="\n  ")
    print(f"  {reference.melting}")
    if not reference.ambient:
        return
    (pressure, temperature) = compute_shock_states(eos, reference)
    curves = reference.hugoniot
    columns = [pressure, *(h.pressure for h in curves), temperature, *(h.temperature for h in curves)]
    print("  Hugoniot: up, P (imported, bilinear, cubic), T (the same), residual")
    np.savetxt(sys.stdout, np.transpose([HUGONIOT_SPEEDS, *columns, curves[-1].residual]), "%11.5g")
    columns = [compute_release_densities(eos, reference), *(release.rho for release in reference.release)]
    print("  Release: up, rho (imported, bilinear, cubic), T, residual")
    last = reference.release[-1]
    np.savetxt(
        sys.stdout, np.transpose([RELEASE_SPEEDS, *columns, last.temperature, last.residual]), "%11.5g"
    )


def print_table_score(name, path, state_count, verbose):
    from eosplug.tabulation.grid_import import convert_grid_to_table

    start = time.perf_counter()
    grid = formats.read(path)
    eos = convert_grid_to_table(grid)
    seconds = time.perf_counter() - start
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    reference = compute_reference(grid)
    row = format_score(score_import(grid, eos, reference, state_count), reference.valid_nodes.mean())
    print(f"{name:22}{row}{seconds:6.1f}{eos.data.nbytes / 1e6:6.1f}{peak_megabytes:6.0f}", flush=True)
    if verbose:
        print_curves(eos, reference)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--states", type=float, default=1e6, help="random states tested for SOFT")
    parser.add_argument("--verbose", action="store_true", help="print every wave state, and tracebacks")
    arguments = parser.parse_args()
    logging.getLogger("eosplug").setLevel(logging.ERROR)
    print(
        "res: the file's first-law residual. valid: its consistent, stable nodes. P(T), P(e), e: those within"
    )
    print("1%. s: reading and conversion. MB: the table. RSS: the peak of this process so far, in MB.")
    print(HEADER)
    with tempfile.TemporaryDirectory() as directory:
        for name, get_path in find_tables(Path(directory)).items():
            if arguments.names and not any(pattern.lower() in name.lower() for pattern in arguments.names):
                continue
            try:
                print_table_score(name, get_path(), int(arguments.states), arguments.verbose)
            except Exception as error:
                print(f"{name:22}{type(error).__name__}: {error}"[:200], flush=True)
                if arguments.verbose:
                    traceback.print_exc()


if __name__ == "__main__":
    main()
