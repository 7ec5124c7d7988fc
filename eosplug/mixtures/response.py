"""A material's record, and its linear response to changes in volume and temperature.

The solver reaches a material only through the C functions in its record, so it compiles once for all of them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from eosplug.jit.addresses import call_address, convert_to_pointer
from eosplug.jit.decorators import jit_inline, jit_internal
from eosplug.jit.intrinsics import allocate_on_stack, cast_pointer, mark_noinline, offset_pointer
from eosplug.jit.simd import maximum
from eosplug.table.derivatives import compute_thermal_derivative
from eosplug.table.dispatch import call_fields_function, call_solver
from eosplug.table.formula import COLD, DENSE, HOT, SOFT, THIN
from eosplug.table.layout import ENERGY_INPUT
from eosplug.table.outputs import CLOSURE_FIELDS, CV, GRUNEISEN, Outputs, write_state

# A record of 64-bit words. The first three are integers.
FUNCTION = 0  # the address of a closure's callback or, for a table, of `dispatch.evaluate_fields`
CONTEXT = 1  # its first argument
SOLVER = 2  # the address of `dispatch.solve_state` for a table, or else zero
MAX_INTACT_VOLUME = 3  # 1 / (cavitation density), or infinity
CV_SCALE = 4  # a lower estimate of cv, which sets the step of a finite difference
REFERENCE_RHO = 5  # the first guess, which is the ambient state if there is one
REFERENCE_ENERGY = 6
MAX_TENSION_TEMPERATURE = 7  # above this, P is continuous at the cavitation density
HAS_SPINODAL = 8  # whether it is condensed at its reference state, yet has no cavitation density
RECORD_SIZE = 9

# In these states, c and cv need not be the derivatives of P and T.
EXTRAPOLATED = THIN | DENSE | COLD | HOT | SOFT
# A flat isotherm gets this fraction of the isentropic modulus, which keeps its compliance finite.
MIN_MODULUS_RATIO = 1e-13
_FIELDS = CLOSURE_FIELDS | CV | GRUNEISEN
_DIFFERENCE_STEP = 1e-7  # relative
FLAT_MODULUS_RATIO = 1e-5  # a finite difference cannot tell a smaller one from a flat isotherm
_MIN_ENERGY_SCALE = 0.01  # of |e|, so that round-off does not dominate a difference
_MAX_CV_RATIO = 1e14  # at a triple point, where cv is infinite


class Response(NamedTuple):
    """A state at (v, e), with dP = `dp_dt` dT - `modulus` dv / v and de = `cv` dT + `de_dv` dv."""

    pressure: Any
    temperature: Any
    modulus: Any  # isothermal
    dp_dt: Any
    cv: Any
    de_dv: Any
    isentropic_modulus: Any
    status: int


@jit_inline
def make_record_pointer(address: int) -> Any:
    return convert_to_pointer(address, np.float64)


@jit_inline
def is_table(record: Any) -> bool:
    """Whether the material gives cv and the Gruneisen ratio, and takes T as an input."""
    return cast_pointer(record, 0, np.int64)[SOLVER] != 0


@jit_inline
def make_lookup_outputs(energy: Any, rows: Any, stride: int, status: Any) -> Outputs:
    """Direct P, T, c, cv and the Gruneisen ratio to five `rows`, which are `stride` apart."""
    t = offset_pointer(rows, stride)
    c = offset_pointer(rows, 2 * stride)
    cv = offset_pointer(rows, 3 * stride)
    gruneisen = offset_pointer(rows, 4 * stride)
    return Outputs(_FIELDS, energy, rows, t, c, rows, cv, gruneisen, status, status)


@jit_inline
def evaluate_states(record: Any, count: int, rho: Any, e: Any, out: Outputs) -> None:
    """Evaluate a few states, one at a time for a table."""
    words = cast_pointer(record, 0, np.int64)
    context = convert_to_pointer(words[CONTEXT], np.float64)
    if not is_table(record):
        outputs = out.pressure, out.temperature, out.sound_speed, out.status
        call_address(words[FUNCTION], (context, np.int64(count), rho, e, *outputs))
        return
    for i in range(count):
        write_state(
            out, i, e[i], call_solver(words[SOLVER], context, rho[i], ENERGY_INPUT, e[i], math.nan)[1]
        )


@jit_inline
def evaluate_table_batch(
    record: Any, count: int, input_variable: int, rho: Any, target: Any, out: Outputs
) -> None:
    words = cast_pointer(record, 0, np.int64)
    table = convert_to_pointer(words[CONTEXT], np.float64)
    call_fields_function(words[FUNCTION], table, count, input_variable, rho, target, out)


@jit_inline
def compute_response(rho: Any, values: tuple[Any, ...], status: int) -> Response:
    """Convert the five `values` of a lookup, by the identities that hold for one potential."""
    pressure, temperature, sound_speed, cv, gruneisen = values
    isentropic_modulus = rho * sound_speed * sound_speed
    dp_dt = compute_thermal_derivative(rho, cv, gruneisen)
    modulus = maximum(
        isentropic_modulus - gruneisen * dp_dt * temperature, MIN_MODULUS_RATIO * isentropic_modulus
    )
    de_dv = temperature * dp_dt - pressure
    return Response(pressure, temperature, modulus, dp_dt, cv, de_dv, isentropic_modulus, status)


@jit_internal
def differentiate_response(record: Any, rho: float, e: float) -> Response:
    """Compute the response by finite differences, which do not cross the cavitation density."""
    mark_noinline()
    densities = allocate_on_stack(0.0, 3)
    energies = allocate_on_stack(0.0, 3)
    outputs = allocate_on_stack(0.0, 15)
    status = allocate_on_stack(np.uint8(0), 3)
    densities[0] = densities[1] = rho
    densities[2] = rho * (1.0 + math.copysign(_DIFFERENCE_STEP, rho * record[MAX_INTACT_VOLUME] - 1.0))
    energies[0] = energies[2] = e
    evaluate_states(record, 1, densities, energies, make_lookup_outputs(energies, outputs, 3, status))
    pressure = outputs[0]
    temperature = outputs[3]
    energy_scale = max(record[CV_SCALE] * temperature, _MIN_ENERGY_SCALE * abs(e))
    energies[1] = e + _DIFFERENCE_STEP * energy_scale
    inputs = offset_pointer(densities, 1), offset_pointer(energies, 1)
    columns = make_lookup_outputs(energies, offset_pointer(outputs, 1), 3, offset_pointer(status, 1))
    evaluate_states(record, 2, *inputs, columns)
    energy_step = energies[1] - e
    volume_step = (rho - densities[2]) / (rho * densities[2])
    dp_de = (outputs[1] - pressure) / energy_step
    dp_dv = (outputs[2] - pressure) / volume_step
    cv = 1.0 / max((outputs[4] - temperature) / energy_step, temperature / (_MAX_CV_RATIO * energy_scale))
    de_dv = -cv * (outputs[5] - temperature) / volume_step
    isentropic_modulus = (pressure * dp_de - dp_dv) / rho
    if not isentropic_modulus > 0.0:
        isentropic_modulus = rho * outputs[6] * outputs[6]
    modulus = -(dp_dv + dp_de * de_dv) / rho
    if not modulus > FLAT_MODULUS_RATIO * isentropic_modulus:
        modulus = MIN_MODULUS_RATIO * isentropic_modulus
    code = np.int64(status[0])
    return Response(pressure, temperature, modulus, dp_de * cv, cv, de_dv, isentropic_modulus, int(code))


@jit_internal
def evaluate_response(record: Any, rho: float, e: float) -> Response:
    """Evaluate one state."""
    mark_noinline()
    if is_table(record):
        words = cast_pointer(record, 0, np.int64)
        table = convert_to_pointer(words[CONTEXT], np.float64)
        p, t, c, _, cv, gruneisen, status, _ = call_solver(
            words[SOLVER], table, rho, ENERGY_INPUT, e, math.nan
        )[1]
        if not status & EXTRAPOLATED:
            return compute_response(rho, (p, t, c, cv, gruneisen), status)
    return differentiate_response(record, rho, e)


@jit_inline
def is_flat(response: Response) -> bool:
    """Whether phases coexist, so that P does not depend on the volume at a fixed temperature."""
    return response.modulus < FLAT_MODULUS_RATIO * response.isentropic_modulus
