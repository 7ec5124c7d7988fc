"""Small jobs that call every cached kernel once. They need no torch, which the build environment lacks.

Usage: python -m eosplug.installation.workloads NAME
"""

import gc
import logging
import math
import sys
import tempfile
from pathlib import Path
from typing import cast

import numpy as np
from numba import boolean, float64, int64, uint8

import eosplug

_GAMMA = 1.4
_CV = 1e-3


def _write_gas_table(directory: Path) -> Path:
    rows = [
        f"{rho},{t},{(_GAMMA - 1) * _CV * rho * t},{_CV * t}"
        for rho in np.geomspace(0.1, 10, 12)
        for t in np.geomspace(100, 10_000, 12)
    ]
    path = directory / "gas.csv"
    path.write_text("\n".join(["rho (g/cm^3),T (K),P (GPa),e (MJ/kg)", *rows]))
    return path


def _evaluate_gas(rho: float, e: float) -> tuple[float, float, float]:
    return (_GAMMA - 1) * rho * e, e / _CV, math.sqrt(_GAMMA * (_GAMMA - 1) * e)


def _call_closure(closure: eosplug.Closure) -> None:
    rho = np.array([1.0, 2.0])
    closure(1.0, 1.0)
    closure(rho, rho)
    closure.evaluate_pressure(rho, rho)
    closure.evaluate_at_temperature(rho, 300.0)
    closure.state(rho=rho, energy=1.0)
    closure.state(pressure=rho, temperature=1000.0)


def compile_solver(_: Path) -> None:
    import hydro

    gas = eosplug.Closure.from_function(_evaluate_gas, (0.1, 10.0), (100.0, 10_000.0))
    burn = {"rho": 1.0, "energy": 1.0, "detonation_speed": 1.386, "detonators": [{"position": [0.0]}]}
    case = hydro.Case(
        0.1,
        hydro.Mesh((8,), (0.0,), (1.0,)),
        {"gas": hydro.Material(gas, burn=burn)},
        (hydro.Region("gas"),),
        tracers=(hydro.Tracer((0.5,)),),
    )
    hydro.run(case, progress=False)


def compile_lookups(directory: Path) -> None:
    from eosplug.tabulation.grid_import import stability_kernels

    path = _write_gas_table(directory)
    eos = cast(eosplug.Eos, eosplug.load(path))
    for closure in (eos, eosplug.load(path, raw=True), eosplug.shift_energy(eos, 0.1)):
        _call_closure(closure)
    eos.evaluate_melting(np.ones(2))
    eos.save(directory / "gas.eos")
    eosplug.load(directory / "gas.eos")
    # The import of a stable table calls only the first of these.
    spline, mask = stability_kernels.compute_margins.signatures[0]
    stability_kernels._sweep_cells.compile((spline, mask, mask))
    stability_kernels.diffuse_rows.compile((float64[:, ::1], float64[::1], float64[:, ::1]))


def compile_tabulation(_: Path) -> None:
    """Compile the kernels that only a model or its table calls, from their signatures."""
    from eosplug.table import formula, fractions, stability
    from eosplug.tabulation import guess_tables, legendre

    vector, matrix = float64[::1], float64[:, ::1]
    indices, index_matrix = int64[::1], int64[:, ::1]
    formula.detect_formula.compile((vector,))
    formula.fill_formula_states.compile((vector, vector, vector, matrix))
    fractions.fill_phase_fractions.compile((vector, vector, vector, vector, uint8[::1], matrix))
    stability.fill_cold_curve.compile((vector, vector, matrix))
    stability.fill_samples.compile((vector, vector, vector, boolean, matrix))
    stability.scan_stability.compile((vector, vector, vector, boolean))
    guess_tables._fill_first_crossings.compile((matrix, index_matrix, indices, index_matrix, index_matrix))
    legendre.convexify_rows.compile((vector, matrix))
    legendre.fill_entropies.compile((vector, matrix, matrix, matrix, vector, vector, matrix))


def compile_mixtures(directory: Path) -> None:
    from eosplug.mixtures.kernels import compile_cells_function

    compile_cells_function()
    eos = eosplug.load(_write_gas_table(directory))
    eosplug.solve_pte([eos, eos], np.full((2, 2), 0.5), np.ones(2), np.ones(2))


def compile_native(_: Path) -> None:
    from exporters.native.kernels import PORTABLE_CPU, build_object_files

    build_object_files(PORTABLE_CPU)


if __name__ == "__main__":
    gc.set_threshold(50_000)  # Numba's compiler allocates millions of small objects
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary_directory:
        globals()[f"compile_{sys.argv[1]}"](Path(temporary_directory))
