"""Slope limiting for the MUSCL reconstruction: the MC limiter, shock flattening and slope bounds."""

from hydro.scheme import offsets
from hydro.scheme.layout import Scratch

from .arithmetic import TINY, clip_value, fast_max, fast_min
from .backend import block_range, jit_device_function, jit_inline

_MIN_SHOCK_MACH = 0.05  # velocity jumps below this fraction of the sound speed are not shocks
_FLATTENING_RATE = 1.5  # reduction of the slope factor per unit Mach number of the shock strength
# The maximum velocity slope over the sound speed. A steeper slope could hold more kinetic energy than the
# cell's internal energy. The bound also flattens strong shocks.
MAX_SLOPE_MACH = 0.5


@jit_inline
def limit_slope_mc(left_difference: float, right_difference: float) -> float:
    """Return van Leer's monotonised central (MC) slope, from a cell's two one-sided differences."""
    high = fast_max(0.0, 2.0 * fast_min(left_difference, right_difference))
    low = fast_min(0.0, 2.0 * fast_max(left_difference, right_difference))
    return clip_value(0.5 * (left_difference + right_difference), low, high)


@jit_inline
def limit_characteristic_slopes(
    du_left: float, du_right: float, dp_left: float, dp_right: float, impedance: float, max_slope: float
) -> tuple[float, float]:
    """Return the slopes of velocity and pressure, MC-limited in the characteristic variables u ± P / Z.

    Z is the acoustic `impedance`. `max_slope` bounds the magnitude of both characteristic slopes.
    """
    inverse_impedance = 1.0 / (impedance + TINY)
    scaled_dp_left = dp_left * inverse_impedance
    scaled_dp_right = dp_right * inverse_impedance
    forward = clip_value(
        limit_slope_mc(du_left + scaled_dp_left, du_right + scaled_dp_right), -max_slope, max_slope
    )
    backward = clip_value(
        limit_slope_mc(du_left - scaled_dp_left, du_right - scaled_dp_right), -max_slope, max_slope
    )
    return 0.5 * (forward + backward), 0.5 * impedance * (forward - backward)


@jit_inline
def compute_shock_strength(compression: float, sound_speed: float) -> float:
    """Return the excess of `compression` = u[i - 1] - u[i + 1] over that of a resolved wave."""
    return fast_max(0.0, compression - _MIN_SHOCK_MACH * sound_speed)


@jit_inline
def compute_flattening(compression: float, sound_speed: float) -> float:
    """Return the slope flattening factor in [0, 1]. Without it, P oscillates by 2% behind a slow shock."""
    return fast_max(
        0.0, 1.0 - _FLATTENING_RATE * compute_shock_strength(compression, sound_speed) / (sound_speed + TINY)
    )


@jit_inline
def compute_row_slope(scratch: Scratch, index: int) -> float:
    """Return the MC-limited slope at `scratch[index]`."""
    return limit_slope_mc(scratch[index] - scratch[index - 1], scratch[index + 1] - scratch[index])


@jit_device_function
def compute_slope_bounds(scratch: Scratch, n: int, order: int) -> None:
    """Set SLOPE_MASK, EFFECTIVE_SOUND_SPEED and MAX_VELOCITY_SLOPE for `order`."""
    for i in block_range(n):
        material_id = scratch[offsets.MATERIAL_ID + i]
        slope_mask = (
            1.0
            if (material_id >= 0.0)
            & (scratch[offsets.MATERIAL_ID + i - 1] == material_id)
            & (scratch[offsets.MATERIAL_ID + i + 1] == material_id)
            else 0.0
        )
        # A cell inside a shock can fall in a narrow two-phase region with a low sound speed. Waves that
        # cross the region do not travel at that speed, and using it would cause post-shock oscillations.
        c = fast_max(
            scratch[offsets.SOUND_SPEED + i],
            slope_mask * fast_min(scratch[offsets.SOUND_SPEED + i - 1], scratch[offsets.SOUND_SPEED + i + 1]),
        )
        scratch[offsets.SLOPE_MASK + i] = slope_mask
        scratch[offsets.EFFECTIVE_SOUND_SPEED + i] = c
        scratch[offsets.MAX_VELOCITY_SLOPE + i] = (order - 1) * MAX_SLOPE_MACH * c
