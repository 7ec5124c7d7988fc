"""Time the solver beside PyClaw's dimensionally split classic solver (Fortran), in about a minute.

Usage: python benchmarks/solver.py [cells]
"""

import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np

import eosplug
import hydro
from hydro.simulation import Simulation

END_TIME = 0.3
# Lax and Liu's configuration 3: the quadrant's lower corner, then rho, u, v and P.
QUADRANTS = [
    ((0.5, 0.5), 1.5, 0.0, 0.0, 1.5),
    ((0.0, 0.5), 0.532258064516129, 1.206045378311055, 0.0, 0.3),
    ((0.0, 0.0), 0.137992831541219, 1.206045378311055, 1.206045378311055, 0.029032258064516),
    ((0.5, 0.0), 0.532258064516129, 0.0, 1.206045378311055, 0.3),
]


def build_quadrants_case(cells):
    """Two tabulated gases, in alternate quadrants."""
    materials = {"a": {"eos": "ideal-gas(gamma=1.4)"}, "b": {"eos": "ideal-gas(gamma=1.6)"}}
    regions = [
        hydro.Region("ab"[i % 2], rho, pressure=p, velocity=(u, v), box=hydro.Box(low, np.add(low, 0.5)))
        for i, (low, rho, u, v, p) in enumerate(QUADRANTS)
    ]
    return hydro.Case(END_TIME, hydro.Mesh((cells, cells), (0, 0), (1, 1)), materials, regions, cfl=0.9)


def build_shells_case(cells):
    """Four tantalum shells, with air between them, drive into lead and copper. All three have strength."""
    metals = {name: {"eos": name, "strength": name} for name in ("tantalum", "lead", "copper")}
    ambient = {"pressure": 1e-4, "temperature": 298.15}
    modes = (hydro.Lobes(0.5, 16),)
    regions = [
        hydro.Region("copper", **ambient),
        hydro.Region("lead", disc=hydro.Disc((0, 0), 30), **ambient),
        hydro.Region("air", disc=hydro.Disc((0, 0), 17), **ambient),
    ]
    for inner, outer, speed in (16, 20, 2.0), (13, 15.5, 2.5), (10, 12.5, 3.0), (7, 9.5, 3.5):
        shell = hydro.Shell((0, 0), inner, outer, modes if inner == 16 else ())
        regions.append(hydro.Region("tantalum", shell=shell, radial_velocity=speed, **ambient))
    mesh = hydro.Mesh((cells, cells), (0, 0), (40, 40), ("wall", "outflow", "wall", "outflow"))
    return hydro.Case(3.0, mesh, metals | {"air": {"eos": "air"}}, regions, cfl=0.9)


def build_layers_case(cells, material_count):
    """A shock crosses 200 layers of gas, which cycle through `material_count` materials."""
    gas = hydro.Material(eosplug.load("ideal-gas(gamma=1.4)"))
    edges = np.linspace(0.1003, 0.9003, 201)
    regions = [hydro.Region("0", 1.0, pressure=1.0, velocity=[1.0])]
    for layer, (lower, upper) in enumerate(itertools.pairwise(edges)):
        name = str(layer % material_count)
        box = hydro.Box([lower], [upper])
        regions.append(hydro.Region(name, 1.0 + layer % 2, pressure=1.0, velocity=[0.3], box=box))
    materials = dict.fromkeys(map(str, range(material_count)), gas)
    return hydro.Case(END_TIME, hydro.Mesh([cells], [0], [1]), materials, regions)


def build_plate_impact_case(cells):
    """A copper flyer spalls a copper plate in a vacuum. A tracer follows the free surface."""
    copper = hydro.Material(eosplug.load("copper"), "copper", spall=1.2)
    ambient = {"pressure": 1e-4, "temperature": 298.15}
    regions = [
        hydro.Region("void"),
        hydro.Region("flyer", box=hydro.Box([0.5], [1.5]), velocity=[0.6], **ambient),
        hydro.Region("target", box=hydro.Box([1.5], [3.5]), **ambient),
    ]
    materials = {"void": {"eos": "vacuum"}, "flyer": copper, "target": copper}
    return hydro.Case(2.0, hydro.Mesh([cells], [0], [5]), materials, regions, tracers=[hydro.Tracer([3.5])])


def time_simulation(case, threads=1, steps=10**9):
    """Seconds, and steps taken."""
    simulation = Simulation(case, threads)
    start = time.perf_counter()
    while simulation.time < case.end_time and simulation.steps < steps:
        simulation.take_step(case.end_time)
    return time.perf_counter() - start, simulation.steps


def time_pyclaw(cells):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):  # the import writes a log
        from clawpack import pyclaw, riemann

    solver = pyclaw.ClawSolver2D(riemann.euler_4wave_2D)
    solver.dimensional_split = True
    solver.cfl_desired = 0.9
    solver.cfl_max = 1.0
    solver.all_bcs = pyclaw.BC.extrap
    solver.limiters = pyclaw.limiters.tvd.MC
    solver.dt = solver.dt_initial = 0.3 / cells
    solver.max_steps = 10**6
    domain = pyclaw.Domain([0.0, 0.0], [1.0, 1.0], [cells, cells])
    solution = pyclaw.Solution(4, domain)
    solution.problem_data["gamma"] = 1.4
    x, y = domain.grid.p_centers
    for (x0, y0), rho, u, v, p in QUADRANTS:
        inside = (abs(x - x0 - 0.25) < 0.25) & (abs(y - y0 - 0.25) < 0.25)
        solution.q[:, inside] = [[rho], [rho * u], [rho * v], [p / 0.4 + 0.5 * rho * (u * u + v * v)]]
    solver.setup(solution)
    start = time.perf_counter()
    solver.evolve_to_time(solution, END_TIME)
    return time.perf_counter() - start, solver.status["numsteps"]


def time_cached_start():
    """Seconds for a new process to import, load four tables and take a step."""
    code = "from solver import *; Simulation(build_shells_case(128)).take_step(1.0)"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True, cwd=sys.path[0])
    return time.perf_counter() - start


def measure_allocated_bytes(case):
    assert case.closures  # loaded now, so that the tables are not counted
    tracemalloc.start()
    simulation = Simulation(case, 1)
    simulation.take_step(case.end_time)
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return allocated


def print_1d_costs():
    def print_row(label, case):
        seconds, steps = time_simulation(case)
        cells = case.mesh.cells[0]
        megabytes = measure_allocated_bytes(case) / 1e6
        print(
            f"{label:<42}{cells:>6}{steps:>7}{seconds:>9.2f}{1e6 * seconds / steps:>14.0f}{megabytes:>7.1f}"
        )

    print(f"{'':<42}{'cells':>6}{'steps':>7}{'seconds':>9}{'µs/step':>14}{'MB':>7}")
    for cells in (100, 500, 2000):
        print_row("Plate impact", build_plate_impact_case(cells))
    for cells in (2000, 20):  # layers of eight cells, then twelve layers in a cell
        for material_count in (2, 20, 200):
            print_row(f"200 layers of {material_count} materials", build_layers_case(cells, material_count))


def main(cells=512):
    def print_row(label, size, seconds, steps, note=""):
        cost = 1e9 * seconds / (steps * size**2)
        print(f"{label:<42}{size:>5}²{steps:>7}{seconds:>9.2f}{cost:>14.1f}  {note}", flush=True)
        return cost

    print(f"{'':<42}{'cells':>6}{'steps':>7}{'seconds':>9}{'ns/cell/step':>14}")
    pyclaw_timing = time_pyclaw(cells)
    pyclaw_cost = print_row("Quadrants, PyClaw, one ideal gas", cells, *pyclaw_timing)
    serial_timing = time_simulation(build_quadrants_case(cells))
    print_row(
        "Quadrants, two tables",
        cells,
        *serial_timing,
        f"{pyclaw_timing[0] / serial_timing[0]:.2f}x as fast as PyClaw",
    )
    threaded_timing = time_simulation(build_quadrants_case(cells), threads=2)
    print_row(
        "Quadrants, two tables, two threads",
        cells,
        *threaded_timing,
        f"{serial_timing[0] / threaded_timing[0]:.2f}x one thread",
    )
    seconds, steps = time_simulation(build_shells_case(cells))
    ratio = 1e9 * seconds / (steps * cells**2) / pyclaw_cost
    print_row("Shells, four tables, strength", cells, seconds, steps, f"{ratio:.2f}x PyClaw's cost")
    for size in (128, 256, 1024, 2048):
        print_row(
            "Quadrants, two tables",
            size,
            *time_simulation(build_quadrants_case(size), steps=max(12, 2**25 // size**2)),
        )
    print(f"Shells: {measure_allocated_bytes(build_shells_case(cells)) / cells**2:.0f} bytes per cell")
    print_1d_costs()
    print(f"Cached start: {time_cached_start():.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
