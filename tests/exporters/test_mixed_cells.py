"""The mixed-cell solvers from C and Fortran."""

import ctypes
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eosplug
from eosplug import Status

CELL_COUNT = 400
# It counts allocations through the linker's wrappers, and runs with traps on.
C_HOST = f"""
#define _GNU_SOURCE
#include <fenv.h>
#include <stdio.h>
#include "eosplug.h"
enum {{ N = {CELL_COUNT} }};
static int allocation_count;
void *__real_malloc(size_t), *__real_calloc(size_t, size_t);
void *__wrap_malloc(size_t size) {{ return allocation_count++, __real_malloc(size); }}
void *__wrap_calloc(size_t n, size_t size) {{ return allocation_count++, __real_calloc(n, size); }}
int main(void) {{
    static double in[4][N], out[7][N], other[7][N];
    static uint8_t status[N];
    const eosplug_table *tables[] = {{eosplug_open("copper.eos"), eosplug_open("air.eos")}};
    if (fread(in, sizeof in, 1, stdin) != 1 || !allocation_count) return 1;
    allocation_count = 0;
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    eosplug_solve_pte(tables, 2, N, in[0], in[2], in[3], 0, out[0], out[2], out[4], out[5], out[6], status);
    eosplug_solve_pte_rho_t(tables, 2, N, in[0], in[2], out[5], 0, other[0], other[2], other[4], other[5],
                            other[6], status);
    eosplug_solve_pressure_equilibrium(tables, 2, N, in[0], other[0], other[2], other[4], other[5], other[6],
                                       status);
    fwrite(out, sizeof out, 1, stdout);
    return allocation_count || fetestexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
}}
"""
FORTRAN_HOST = """
    use eosplug
    type(eosplug_table) :: tables(2)
    real(eosplug_real) :: x(2, 2), rho(2), e(2), rho_k(2, 2), e_k(2, 2), p(2), t(2), c(2)
    integer(eosplug_flags) :: status(2)
    tables = [eosplug_open("copper.eos"), eosplug_open("air.eos")]
    x(:, 1) = [0.9d0, 0.999d0]
    x(:, 2) = 1 - x(:, 1)
    rho = [0.1d0, 2d0]
    call eosplug_solve_pte(tables, 2, 2, x, rho, [3d0, 0.2d0], .false., rho_k, e_k, p, t, c, status)
    print *, p
    call eosplug_solve_pte_rho_t(tables, 2, 2, x, rho, 2 * t, .true., rho_k, e_k, p, e, c, status)
    print *, p
    e_k(:, 2) = 3 * e_k(:, 2)
    call eosplug_solve_pressure_equilibrium(tables, 2, 2, x, rho_k, e_k, p, t, c, status)
    print *, p
    end
"""


@pytest.fixture
def run_host(native_directory, tmp_path, copper, air):
    copper.save(tmp_path / "copper.eos")
    air.save(tmp_path / "air.eos")

    def compile_and_run(file_name, source, command, standard_input=b""):
        (tmp_path / file_name).write_text(source)
        libraries = f"-I{native_directory}", native_directory / "libeosplug.a", "-lm"
        subprocess.run([*command, file_name, *libraries, "-o", "host"], cwd=tmp_path, check=True)
        return subprocess.run(
            ["./host"], cwd=tmp_path, input=standard_input, capture_output=True, check=True
        ).stdout

    return compile_and_run


def test_c_host_matches_python_with_traps_and_no_allocation(run_host, copper, air):
    random = np.random.default_rng(0)
    fraction = 10 ** random.uniform(-8, 0, CELL_COUNT)
    inputs = np.array([1 - fraction, fraction, *10 ** random.uniform(-3, 1.2, (2, CELL_COUNT))])
    inputs[2:, :100] = random.choice([0, -1, 1, 5e-324, 1e308, np.inf, np.nan], (2, 100))
    inputs[0, 100] = np.nan
    output = run_host("host.c", C_HOST, ["cc", "-Wl,--wrap=malloc,--wrap=calloc"], inputs.tobytes())
    *_, pressure, temperature, _ = np.frombuffer(output).reshape(7, CELL_COUNT)
    expected = eosplug.solve_pte([copper, air], inputs[:2], *inputs[2:])
    assert_array_equal(np.isnan(pressure), expected.status & Status.INVALID != 0)
    in_range = expected.status == 0
    assert in_range.sum() > 100
    assert_allclose(pressure[in_range], expected.pressure[in_range], rtol=1e-7)
    assert_allclose(temperature[in_range], expected.temperature[in_range], rtol=1e-7)


def test_fortran_host_matches_python(run_host, native_directory, copper, air):
    command = ["gfortran", "-ffpe-trap=invalid,zero,overflow", native_directory / "eosplug.f90"]
    pressures = np.array(run_host("host.f90", FORTRAN_HOST, command).split(), float).reshape(3, 2)
    arguments = [copper, air], [[0.9, 0.999], [0.1, 0.001]]
    first = eosplug.solve_pte(*arguments, [0.1, 2], [3, 0.2])
    second = eosplug.solve_pte(*arguments, [0.1, 2], temperature=2 * first.temperature)
    third = eosplug.solve_pressure_equilibrium(
        *arguments, second.material_rho, second.material_energy * [[1], [3]]
    )
    assert_allclose(pressures, [first.pressure, second.pressure, third.pressure], rtol=1e-7)


def solve_one_cell(tables, rho, energy):
    handles = np.array([table.handle.value for table in tables])
    inputs = [np.array(values, float) for values in ([0.5, 0.5], [rho], [energy])]
    outputs = [*np.zeros((5, 2)), np.zeros(1, np.uint8)]
    sizes = ctypes.c_size_t(2), ctypes.c_size_t(1)
    arrays = *(array.ctypes for array in inputs), 0, *(array.ctypes for array in outputs)
    tables[0].library.eosplug_solve_pte(handles.ctypes, *sizes, *arrays)
    return outputs[2][0], outputs[5][0]


def test_energy_shift_of_one_material_shifts_mixture(open_native, copper, air):
    tables = [open_native(copper), open_native(air)]
    shifted = tables[0].apply_modifier("shift_energy", 2.0)
    assert solve_one_cell([shifted, tables[1]], 0.01, 1.5) == pytest.approx(solve_one_cell(tables, 0.01, 0.5))


def test_c_solver_rejects_mixed_units(open_native, copper):
    tables = [open_native(copper), open_native(copper.in_units("si"))]
    assert solve_one_cell(tables, 9.0, 1.0)[1] == Status.INVALID
    assert b"one system of units" in tables[0].library.eosplug_error()
