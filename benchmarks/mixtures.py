"""The speed and convergence of `solve_pte`, on one thread. Usage: mixtures.py [CELL_COUNT]"""

import functools
import sys
import time

import numba
import numpy as np
from common import compute_smooth_coordinates, measure_cpu_seconds
from mixed_cells import POPULATIONS, compute_residuals, draw_cells, draw_material_states

import eosplug
from eosplug import Status


def list_two_material_fields(copper, lead, air):
    """Yield (label, materials, mass fractions, rho, energy) for smooth fields of equilibrium states."""
    a, b = compute_smooth_coordinates(300)
    volume_fraction = np.random.default_rng(0).uniform(0.01, 0.99, a.size)
    for label, materials, pressure, temperature in (
        ("copper and lead, shocked", [copper, lead], 100**a, 300 * 30**b),
        ("copper and air, near ambient", [copper, air], 1e-4 * 100**a, 300 * 3**b),
    ):
        states = [material.state(pressure=pressure, temperature=temperature) for material in materials]
        masses = np.array([volume_fraction * states[0].rho, (1 - volume_fraction) * states[1].rho])
        fractions = masses / masses.sum(axis=0)
        energy = sum(fraction * state.energy for fraction, state in zip(fractions, states, strict=True))
        yield label, materials, fractions, masses.sum(axis=0), energy


def report_speed(label, materials, fractions, rho, energy):
    solution = eosplug.solve_pte(materials, fractions, rho, energy)
    states = list(zip(materials, solution.material_rho, solution.material_energy, strict=True))
    lookup = measure_cpu_seconds(lambda: [material(*state) for material, *state in states], 9) / 2
    print(f"{label}: a lookup takes {lookup / rho.size * 1e9:.1f} ns")
    for name, change in (("no guess", None), *((f"a guess {x:g} off", x) for x in (1e-2, 1e-3, 1e-5, 0))):
        guess = None
        if change is not None:
            guess = eosplug.solve_pte(materials, fractions, rho * (1 + change), energy * (1 + change))
        seconds = measure_cpu_seconds(
            lambda guess=guess: eosplug.solve_pte(materials, fractions, rho, energy, guess=guess), 5
        )
        print(f"  {name:20} {seconds / rho.size * 1e9:7.0f} ns, {seconds / lookup:5.1f} lookups")


def report_convergence(materials, population, cell_count):
    fractions, material_rho, material_energy = draw_cells(materials, population, cell_count)
    rho = 1 / (fractions / material_rho).sum(axis=0)
    energy = (fractions * material_energy).sum(axis=0)
    start = time.process_time()
    mixture = eosplug.solve_pte(materials, fractions, rho, energy)
    seconds = time.process_time() - start
    residual = np.max(list(compute_residuals(materials, fractions, rho, energy, mixture).values()), axis=0)
    is_invalid, is_unequal = (
        mixture.status & int(flag) != 0 for flag in (Status.INVALID, Status.NONEQUILIBRIUM)
    )
    print(
        f"{population:14} {seconds / cell_count * 1e6:6.1f} us, worst residual "
        f"{residual[~is_invalid & ~is_unequal].max():.2e}, "
        f"{is_unequal.sum()} NONEQUILIBRIUM, {is_invalid.sum()} INVALID"
    )


def report_scaling(metals, material_count=200):
    """Time a call that lists `material_count` materials, of which each cell holds a random few or all."""
    materials = [metals[k % len(metals)] for k in range(material_count)]
    random = np.random.default_rng(0)
    for population, cell_count in (("ambient", 200), ("compressed", 200), ("tension", 20), ("dome", 8)):
        ranks = random.random((material_count, cell_count)).argsort(axis=0)
        states = [draw_material_states(random, material, population, cell_count) for material in materials]
        material_rho, material_energy = np.swapaxes(states, 0, 1)
        print(f"{population}: us for each material in a cell, with no guess and with one 1e-3 off")
        for present_count in (2, 8, 32, 33, 100, material_count):
            weights = random.random(ranks.shape) * (ranks < present_count)
            fractions = weights / weights.sum(axis=0)
            rho = 1 / (fractions / material_rho).sum(axis=0)
            energy = (fractions * material_energy).sum(axis=0)
            solve = functools.partial(eosplug.solve_pte, materials, fractions, rho, energy)
            nearby = eosplug.solve_pte(materials, fractions, rho * 1.001, energy * 1.001)
            seconds = [measure_cpu_seconds(functools.partial(solve, guess=g), 1) for g in (None, nearby)]
            print(
                f"  {present_count:4}", *(f"{1e6 * s / (cell_count * present_count):8.2f}" for s in seconds)
            )


def main():
    numba.set_num_threads(1)
    cell_count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    materials = [eosplug.load(name) for name in ("copper", "lead", "air", "tantalum", "ideal-gas(gamma=1.4)")]
    for field in list_two_material_fields(*materials[:3]):
        report_speed(*field)
    for population in POPULATIONS:
        report_convergence(materials, population, -(-cell_count // len(POPULATIONS)))
    report_scaling([materials[k] for k in (0, 1, 3)])


if __name__ == "__main__":
    main()
