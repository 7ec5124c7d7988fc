"""Time the lookup and the solver on an NVIDIA GPU. Needs CuPy.

Usage: python benchmarks/gpu.py [lookup] [solver]
"""

import sys
import time

import cupy
import numpy as np
from common import compute_smooth_coordinates
from numba import cuda
from solver import build_quadrants_case, build_shells_case

import eosplug
from hydro.simulation import Simulation


@cuda.jit
def copy_arrays(rho, e, p, t, c, status):
    """Reads and writes what a lookup does, and computes nothing."""
    i = cuda.grid(1)
    if i < rho.size:
        p[i] = rho[i]
        t[i] = e[i]
        c[i] = rho[i]
        status[i] = 0


def measure_median_seconds(call, repeats=15):
    times = []
    for _ in range(repeats):
        cuda.synchronize()
        start = time.perf_counter()
        call()
        cuda.synchronize()
        times.append(time.perf_counter() - start)
    return np.median(times)


def sample_states(eos, row_count):
    """States from ambient to a strong shock: a smooth field, and the same states in random order."""
    a, b = compute_smooth_coordinates(row_count, cupy)
    rho = eos.ambient().rho * 3**a
    densities = np.geomspace(float(rho.min()), float(rho.max()), 200)
    min_energy = cupy.asarray(eos.state(rho=densities, temperature=300.0).energy)
    thermal_energy = 300 * eos.ambient().cv * (100**b - 1)
    e = cupy.interp(rho, cupy.asarray(densities), min_energy) + thermal_energy
    order = cupy.random.RandomState(0).permutation(rho.size)
    return {"smooth": (rho, e), "random": (rho[order], e[order])}


def time_lookup(eos, label, rho, e):
    arrays = [cuda.as_cuda_array(values) for values in (rho, e, *eos(rho, e))]
    copy_seconds = measure_median_seconds(lambda: copy_arrays[-(-rho.size // 256), 256](*arrays))
    lookup_seconds = measure_median_seconds(lambda: eos(rho, e))
    print(
        f"{label:14}{rho.size:>12,}{1e12 * lookup_seconds / rho.size:>10.1f}"
        f"{1e12 * copy_seconds / rho.size:>8.1f}",
        end="",
    )
    print(f"{copy_seconds / lookup_seconds:>8.0%}", flush=True)


def benchmark_lookup():
    print(f"{'ps a state':14}{'states':>12}{'eosplug':>10}{'plain':>8}{'rate':>8}")
    for name in ("lead", "air"):
        eos = eosplug.load(name)
        for row_count in (1000, 10_000):
            for order, states in sample_states(eos, row_count).items():
                time_lookup(eos, f"{name}, {order}", *states)


def time_solver(label, case, steps=40):
    simulation = Simulation(case, device="cuda")
    seconds = measure_median_seconds(lambda: simulation.take_step(case.end_time), steps)
    cells = case.mesh.cells
    print(f"{label:32}{cells[0]:>6}²{1e9 * seconds / np.prod(cells):>8.2f} ns a cell and step", flush=True)


def benchmark_solver():
    for cells in (1024, 4096):
        time_solver("Quadrants, two tables", build_quadrants_case(cells))
    time_solver("Shells, four tables, strength", build_shells_case(4096))


if __name__ == "__main__":
    print(cuda.get_current_device().name)
    for section in sys.argv[1:] or ("lookup", "solver"):
        {"lookup": benchmark_lookup, "solver": benchmark_solver}[section]()
