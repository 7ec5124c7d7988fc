"""Herrmann's P-alpha compaction, in Carroll and Holt's form: P = P_matrix(alpha rho, e) / alpha.

The distension alpha is 1 + the pore ratio, which is the volume of the pores over that of the matrix. It is
constant below the crush curve, and never rises. With the crush coordinate s, from 1 down to 0, that curve is

    pore ratio = max_pore_ratio s²,    P = crush_pressure - (crush_pressure - elastic_pressure) s
"""

import math
from typing import Any

from hydro.scheme import offsets
from hydro.scheme.layout import Record, Records, Scratch

from .arithmetic import clip_value, fast_max, fast_min
from .backend import block_range, jit_device_function
from .eos_update import INVALID
from .point_lookup import look_up_point
from .tiles import get_padded_length, is_interior

_MAX_ITERATIONS = 60
_PRESSURE_TOLERANCE = 1e-9  # of the crush pressure
_ROUND_OFF_TOLERANCE = 1e-13  # of the bulk modulus


@jit_device_function
def solve_pore_ratio(
    closure_data: Any, material: Record, rho: float, energy: float, pore_ratio: float
) -> float:
    """Return `pore_ratio`, reduced until the pressure at (`rho`, `energy`) is not above the crush curve.

    Each iteration intersects the curve with a secant of P(alpha), or bisects if that leaves the bracket.
    """
    max_pore_ratio = material.max_pore_ratio
    pore_ratio = clip_value(pore_ratio, 0.0, max_pore_ratio)
    if not pore_ratio > 0.0:
        return 0.0
    pressure_range = material.crush_pressure - material.elastic_pressure
    tolerance = _PRESSURE_TOLERANCE * material.crush_pressure + _ROUND_OFF_TOLERANCE * material.bulk_modulus
    low = -1.0  # s = 0 is a candidate until it has been evaluated
    s = high = math.sqrt(pore_ratio / max_pore_ratio)
    previous_alpha = previous_p = math.nan
    for iteration in range(_MAX_ITERATIONS):
        alpha = 1.0 + max_pore_ratio * s * s
        p, c, status = look_up_point(closure_data, material, alpha * rho, energy)
        p /= alpha
        if status & INVALID:
            p = math.inf if alpha * rho > material.reference_density else -math.inf
        residual = p - (material.crush_pressure - pressure_range * s)
        if iteration == 0 and residual <= tolerance:
            return pore_ratio
        if abs(residual) <= tolerance or (s == 0.0 and residual > 0.0):
            break
        low, high = (low, s) if residual > 0.0 else (s, high)
        derivative = (p - previous_p) / (alpha - previous_alpha) if alpha != previous_alpha else math.nan
        if not 0.0 < derivative < math.inf:
            derivative = rho * c * c / alpha
        previous_alpha = alpha
        previous_p = p
        deficit = fast_max(0.0, material.crush_pressure - p + derivative * (alpha - 1.0))
        discriminant = pressure_range * pressure_range + 4.0 * derivative * max_pore_ratio * deficit
        s = 2.0 * deficit / (pressure_range + math.sqrt(discriminant))
        if not low < s < high:
            s = 0.5 * (fast_max(0.0, low) + high)
    return fast_min(pore_ratio, max_pore_ratio * s * s)


@jit_device_function
def convert_to_matrix(
    scratch: Scratch, tile: Record, materials: Records, closure_data: Any, completes_step: bool
) -> None:
    """Compact the pure cells, and set RHO to the density of their matrix for the EOS update.

    The compaction is stored only if the sweep `completes_step`, since a later sweep may undo a compression.
    """
    padded_length = get_padded_length(tile)
    for i in block_range(tile.pencil_count * padded_length):
        scratch[offsets.DISTENSION + i] = 1.0
        if is_interior(i, padded_length) and scratch[offsets.NEW_MATERIAL_ID + i] >= 0.0:
            material = materials[int(scratch[offsets.NEW_MATERIAL_ID + i])]
            rho = scratch[offsets.RHO + i]
            pore_ratio = solve_pore_ratio(
                closure_data, material, rho, scratch[offsets.ENERGY + i], scratch[offsets.PORE_RATIO + i]
            )
            if completes_step:
                scratch[offsets.PORE_RATIO + i] = pore_ratio
            scratch[offsets.DISTENSION + i] = 1.0 + pore_ratio
            scratch[offsets.SAVED_DENSITY + i] = rho
            scratch[offsets.RHO + i] = (1.0 + pore_ratio) * rho


@jit_device_function
def convert_from_matrix(scratch: Scratch, tile: Record) -> None:
    """Restore RHO after the EOS update, and scale the matrix's stresses. Its sound speed is the cell's."""
    for i in block_range(tile.pencil_count * get_padded_length(tile)):
        alpha = scratch[offsets.DISTENSION + i]
        if alpha > 1.0:
            scratch[offsets.RHO + i] = scratch[offsets.SAVED_DENSITY + i]
            for row in (offsets.PRESSURE, offsets.MAX_TENSION, offsets.SHEAR_MODULUS):
                scratch[row + i] /= alpha
