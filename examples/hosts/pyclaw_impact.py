"""Copper strikes copper at 2 km/s in PyClaw, whose Riemann solver gets its pressures from eosplug."""

import numba
import numpy as np
from clawpack import pyclaw

import eosplug
from hydro.exact import Side, exact_riemann

SPEED = 2.0
END_TIME = 1.0
CELLS = 400


@numba.njit
def compute_flux_and_speeds(table, q):
    rho = q[0]
    u = q[1] / q[0]
    state = eosplug.lookup(table, rho, q[2] / rho - u**2 / 2)
    flux = np.array([q[1], q[1] * u + state.pressure, u * (q[2] + state.pressure)])
    return flux, u - state.sound_speed, u + state.sound_speed


@numba.njit
def compute_hll_waves(table, left, right):
    """The two waves of Harten, Lax and van Leer, and their speeds."""
    waves = np.empty((3, 2, left.shape[1]))
    speeds = np.empty((2, left.shape[1]))
    for i in range(left.shape[1]):
        flux_l, slow_l, fast_l = compute_flux_and_speeds(table, left[:, i])
        flux_r, slow_r, fast_r = compute_flux_and_speeds(table, right[:, i])
        speeds[0, i], speeds[1, i] = slow, fast = min(slow_l, slow_r), max(fast_l, fast_r)
        for k in range(3):
            middle = (fast * right[k, i] - slow * left[k, i] + flux_l[k] - flux_r[k]) / (fast - slow)
            waves[k, 0, i] = middle - left[k, i]
            waves[k, 1, i] = right[k, i] - middle
    return waves, speeds


def solve_riemann(left, right, _aux_left, _aux_right, problem_data):
    waves, speeds = compute_hll_waves(problem_data["table"], left, right)
    return waves, speeds, (waves * np.minimum(speeds, 0)).sum(1), (waves * np.maximum(speeds, 0)).sum(1)


def run_impact(eos):
    """Cell centres, and density, velocity and pressure at the end time."""
    solver = pyclaw.ClawSolver1D(solve_riemann)
    solver.kernel_language = "Python"
    solver.num_eqn = 3
    solver.num_waves = 2
    solver.all_bcs = pyclaw.BC.extrap
    domain = pyclaw.Domain(pyclaw.Dimension(-10.0, 10.0, CELLS, name="x"))
    state = pyclaw.State(domain, 3)
    start = eos.ambient()
    x = domain.grid.x.centers
    state.problem_data["table"] = eos.data
    u = np.where(x < 0, SPEED, 0.0)
    state.q[:] = start.rho * np.array([np.ones(CELLS), u, start.energy + u**2 / 2])
    solution = pyclaw.Solution(state, domain)
    solver.dt = 1e-3
    solver.evolve_to_time(solution, END_TIME)
    rho, momentum, total = solution.q
    return x, rho, momentum / rho, eos(rho, total / rho - (momentum / rho) ** 2 / 2).pressure


if __name__ == "__main__":
    copper = eosplug.load("copper")
    x, rho, velocity, pressure = run_impact(copper)
    exact = exact_riemann(Side(copper, velocity=SPEED), Side(copper))
    plateau = np.median(pressure[np.abs(x - exact.velocity * END_TIME) < 3])
    print(f"PyClaw: {plateau:.3f} GPa. Exact: {exact.pressure:.3f} GPa.")
