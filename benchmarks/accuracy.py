"""The size, build time and worst errors of phase-resolved tables, at a million states of their models."""

import sys
import time

import numpy as np

import eosplug

STATE_COUNT = 1_000_000
CROSSING_COUNT = 100_000
MIN_PRESSURE = 1e-12  # 1 mPa
SOURCES = (
    "lead",
    "copper",
    "tantalum",
    "lead-perturbed",
    "mie(repulsive=12, sigma=3.405, epsilon=119.8, molar_mass=39.948)",
)


def sample_states(model):
    """Even in ln(rho) and ln(T), with half of them on each side of any cavitation density."""
    a, b = np.random.default_rng(1).random((2, STATE_COUNT))
    bounds = np.log(np.unique([*model.rho_range, model.cavitation_density or model.rho_range[0]]))
    t_min, t_max = model.temperature_range
    return model.state(
        rho=np.exp(np.interp(a, np.linspace(0, 1, bounds.size), bounds)),
        temperature=t_min * (t_max / t_min) ** b,
    )


def compute_pressure_scale(state):
    return np.maximum(np.abs(state.pressure), 0.01 * state.rho * state.sound_speed**2)


def print_errors(label, errors, states, phases):
    errors = np.where(np.abs(states.pressure) > MIN_PRESSURE, np.abs(errors), np.nan)
    i = np.nanargmax(errors)
    levels = np.nanquantile(errors, [0.5, 0.999, 0.9999, 1])
    location = f"{states.rho[i]:.5g} g/cm^3, {states.temperature[i]:.5g} K, {phases[states.phase[i]]}"
    print(f"  {label:10}", *(f"{level:9.1e}" for level in levels), f" at {location}")


def find_boundaries(table, states):
    """The states on either side of each phase boundary that some of `states` cross when heated by 30%."""
    rho = states.rho[:CROSSING_COUNT]
    temperature = states.temperature[:CROSSING_COUNT]
    start, stop = (
        table.state(rho=rho, temperature=np.minimum(factor * temperature, table.temperature_range[1]))
        for factor in (1, 1.3)
    )
    is_crossing = start.phase != stop.phase
    rho = rho[is_crossing]
    low = start.energy[is_crossing]
    high = stop.energy[is_crossing]
    for _ in range(55):
        middle = (low + high) / 2
        is_below = table.state(rho=rho, energy=middle).phase == start.phase[is_crossing]
        low = np.where(is_below, middle, low)
        high = np.where(is_below, high, middle)
    return table.state(rho=rho, energy=low), table.state(rho=rho, energy=high)


def measure_table(source):
    start = time.perf_counter()
    model = eosplug.load_model(source)
    table = eosplug.tabulate(model)
    print(f"{source}: {table.data.nbytes / 1e6:.1f} MB, built in {time.perf_counter() - start:.1f} s")
    expected = sample_states(model)
    actual = table.state(rho=expected.rho, energy=expected.energy)
    print_errors(
        "P", (actual.pressure - expected.pressure) / compute_pressure_scale(expected), expected, model.phases
    )
    print_errors("T", actual.temperature / expected.temperature - 1, expected, model.phases)
    print_errors("c", actual.sound_speed / expected.sound_speed - 1, expected, model.phases)
    differences = [actual.phase_fractions[name] - values for name, values in expected.phase_fractions.items()]
    print_errors("fractions", np.abs(differences).max(axis=0), expected, model.phases)
    below, above = find_boundaries(table, expected)
    scale = np.maximum(compute_pressure_scale(below), compute_pressure_scale(above))
    jumps = np.maximum(
        np.abs(above.pressure - below.pressure) / scale, np.abs(above.temperature / below.temperature - 1)
    )
    print_errors("jumps", jumps, below, table.phases)


if __name__ == "__main__":
    eosplug.tabulate(
        eosplug.load_model("van-der-waals(a=0.1, b=0.8)")
    )  # so that no time includes compilation
    print(f"{'':12}", *(f"{heading:>9}" for heading in ("median", "99.9%", "99.99%", "worst")))
    for source in sys.argv[1:] or SOURCES:
        measure_table(source)
