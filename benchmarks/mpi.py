"""Time the solver on one MPI rank and on two, and estimate weak scaling from the size of its messages.

Usage: python benchmarks/mpi.py [cells]
"""

import json
import math
import subprocess
import sys
import time
from pathlib import Path

from solver import build_quadrants_case, build_shells_case

from hydro.parallel.decomposition import DomainDecomposition
from hydro.simulation import Simulation
from hydro.simulation.block import BlockLayout
from hydro.simulation.contact import add_void
from hydro.simulation.halo import Halo
from hydro.simulation.material_parameters import build_material_parameters
from hydro.simulation.state_io import set_initial_state
from hydro.simulation.thread_sweeper import ThreadSweeper

CASES = {"quadrants": build_quadrants_case, "shells": build_shells_case}
STEP_COUNT = 200
# Assumed of a cluster: seconds for a message, and bytes a second for each rank of a full node.
LATENCY = 2e-6
BANDWIDTH = 2e8
RANK_COUNT = 1024
NEIGHBOUR_COUNT = 8


def count_halo_bytes(case, comm):
    """What a rank sends to its neighbour in the two sweeps of a step."""
    decomposition = DomainDecomposition(case.mesh, comm)
    material_parameters, contacts = add_void(case, build_material_parameters(case))
    layout = BlockLayout(case, decomposition.block, contacts)
    sweeper = ThreadSweeper(case, layout, decomposition, material_parameters, 1)
    set_initial_state(sweeper)
    halos = [Halo(layout, decomposition, axis) for axis in range(2)]
    for halo in halos:
        halo.fill_ghost_cells(sweeper.cells, sweeper.state_count)
    return sum(halo.bytes_sent for halo in halos)


def time_rank(name, cells):
    from mpi4py import MPI

    case = CASES[name](cells)
    comm = MPI.COMM_WORLD
    simulation = Simulation(case, 1, comm)
    start = time.perf_counter()
    for _ in range(STEP_COUNT):
        simulation.take_step(math.inf)
    measured = (time.perf_counter() - start) / STEP_COUNT, count_halo_bytes(case, comm)
    if comm.rank == 0:
        print(json.dumps(measured))


def launch_ranks(rank_count, name, cells):
    command = [
        Path(sys.executable).with_name("mpiexec"),
        "-n",
        rank_count,
        sys.executable,
        __file__,
        cells,
        name,
    ]
    return json.loads(subprocess.check_output(list(map(str, command))))


def main(cells):
    print(f"{cells}² cells    ms a step  two ranks   kB a side  estimate: {RANK_COUNT} such blocks")
    for name in CASES:
        serial_seconds, _ = launch_ranks(1, name, cells)
        parallel_seconds, halo_bytes = launch_ranks(2, name, cells)
        # Each of two sweeps exchanges with every neighbour, and ends in one reduction.
        communication_seconds = (
            2 * LATENCY * (NEIGHBOUR_COUNT + 2 * math.log2(RANK_COUNT)) + 4 * halo_bytes / BANDWIDTH
        )
        speedup = serial_seconds / parallel_seconds
        efficiency = serial_seconds / (serial_seconds + communication_seconds)
        print(
            f"{name:14}{1e3 * serial_seconds:9.2f}{speedup:10.2f}x{halo_bytes / 1e3:12.0f}{efficiency:10.0%}"
        )


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 512
    time_rank(sys.argv[2], size) if sys.argv[2:] else main(size)
