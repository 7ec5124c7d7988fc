"""Riemann problems against their exact solutions: Toro's three, water on air, JWL, and tantalum on lead."""

from typing import NamedTuple

import numpy as np
from common import COMPUTED, EXACT, create_panels, run_from_command_line

import hydro

GAS = {"model": "ideal-gas", "gamma": 1.4}
WATER = {"model": "stiffened-gas", "gamma": 4.4, "p_inf": 0.6}
JWL = {"model": "jwl", "rho0": 1.84, "a": 8.545, "b": 0.205, "r1": 4.6, "r2": 1.35, "omega": 0.25}
# Lee's JWL shock tube, with the parameters of LANL's ExactPack. JWL above is Shyue's.
LEE_JWL = {"model": "jwl", "rho0": 1.905, "a": 632.1, "b": -0.04472, "r1": 11.3, "r2": 1.13, "omega": 0.8938}
AMBIENT = {"pressure": 1e-4, "temperature": 298.15}


class Problem(NamedTuple):
    """Two sides, each (eos, velocity, state), that meet at `position` in the unit interval."""

    left: tuple
    right: tuple
    time: float
    position: float = 0.5
    air_gap: float = 0.0  # of air, which the left side crosses first
    cells: int = 1600


def make_side(eos, rho, velocity, pressure):
    return eos, velocity, {"rho": rho, "pressure": pressure}


TORO = {
    "Toro 1": Problem(make_side(GAS, 1, 0, 1), make_side(GAS, 0.125, 0, 0.1), 0.25),
    # All the gas of this star region starts within 0.12% of the tube from the middle, and must be resolved.
    "Toro 2": Problem(make_side(GAS, 1, -2, 0.4), make_side(GAS, 1, 2, 0.4), 0.15, cells=12800),
    "Toro 3": Problem(make_side(GAS, 1, 0, 1000), make_side(GAS, 1, 0, 0.01), 0.012),
}
PROBLEMS = TORO | {
    "water on air": Problem(make_side(WATER, 1, 0, 1), make_side(GAS, 0.05, 0, 1e-4), 0.24, position=0.7),
    "JWL": Problem(make_side(JWL, 1.7, 0, 10), make_side(JWL, 1, 0, 0.5), 0.12),
    # The captured contact mixes two states of a strongly nonlinear formula, which shifts the star velocity.
    "Lee's JWL": Problem(make_side(LEE_JWL, 0.9525, 0, 1), make_side(LEE_JWL, 3.81, 0, 2), 0.2, cells=6400),
    "Ta on Pb": Problem(("tantalum", 2.0, AMBIENT), ("lead", 0.0, AMBIENT), 0.1, position=0.4),
    "Ta on Pb, air gap": Problem(
        ("tantalum", 2.0, AMBIENT), ("lead", 0.0, AMBIENT), 0.1, position=0.4, air_gap=0.05
    ),
}


def solve_problem(problem, cells):
    """Return the computed flow and the exact solution."""
    sides = {"left": problem.left, "right": problem.right}
    names = {"left": "left", "right": "left" if problem.left[0] == problem.right[0] else "right"}
    materials = {names[key]: {"eos": eos} for key, (eos, _, _) in sides.items()}
    regions = [{"material": names[key], "velocity": [u], **state} for key, (_, u, state) in sides.items()]
    regions[1]["surface"] = {"position": problem.position}
    delay = problem.air_gap and problem.air_gap / problem.left[1]
    if problem.air_gap:
        materials["air"] = {"eos": "air"}
        regions.append(
            {
                "material": "air",
                "box": hydro.Box([problem.position - problem.air_gap], [problem.position]),
                **AMBIENT,
            }
        )
    result = hydro.run(hydro.Case(problem.time + delay, hydro.Mesh([cells], [0], [1]), materials, regions))
    return result, hydro.exact_riemann(*(hydro.Side(eos, u, **state) for eos, u, state in sides.values()))


def compute_errors(problem, result, exact):
    """Errors of the star state, and ringing, on the middle half of the plateau each side of the contact."""
    speed = (result.centers[0] - problem.position) / problem.time
    flow = exact.sample(speed)
    relative_errors = {"density L1": np.abs(result.rho - flow.rho).mean() / flow.rho.mean()}
    star = np.isclose(flow.pressure, exact.pressure, rtol=1e-6, atol=0)
    plateaus = [np.flatnonzero(star & (sign * (speed - exact.velocity) > 0)) for sign in (-1, 1)]
    plateaus = [cells[len(cells) // 4 : -len(cells) // 4] for cells in plateaus]
    fields = {"pressure": result.pressure, "velocity": result.velocity[0], "rho": result.rho}
    for name, values in fields.items():
        expected = getattr(flow, name)
        scale = np.abs(expected).max() if name == "velocity" else expected
        relative_errors[name] = max(abs(((values - expected) / scale)[cells].mean()) for cells in plateaus)
    relative_errors["ringing"] = max(np.ptp(result.pressure[cells]) for cells in plateaus) / exact.pressure
    return relative_errors


def main(output_directory):
    figure, grid = create_panels(3, 3)
    results = {}
    for axes, (name, problem) in zip(grid, PROBLEMS.items(), strict=False):
        result, exact = solve_problem(problem, problem.cells)
        results[name] = compute_errors(problem, result, exact)
        x = result.centers[0]
        axes.plot(x, result.rho, **COMPUTED)
        axes.plot(x, exact.sample(x - problem.position, problem.time).rho, **EXACT)
        axes.set(title=name, xlabel="x", ylabel="density")
    sizes = [200, 400, 800, 1600]
    for name, problem in TORO.items():
        l1 = [compute_errors(problem, *solve_problem(problem, n))["density L1"] for n in sizes]
        results[name]["order"] = -np.polyfit(np.log(sizes), np.log(l1), 1)[0]
        grid[-1].loglog(sizes, l1, "o-", label=name)
    grid[-1].set(title="convergence", xlabel="cells", ylabel="L1 error of density")
    grid[-1].set_xticks(sizes, map(str, sizes))
    grid[-1].set_xticks([], minor=True)
    grid[-1].legend()
    grid[1].legend()
    figure.savefig(output_directory / "riemann.png")
    return results


if __name__ == "__main__":
    run_from_command_line(main)
