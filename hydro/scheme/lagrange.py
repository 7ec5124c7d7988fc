"""The Lagrangian step: MUSCL-Hancock in the mass coordinate, with hypoelastic-plastic strength.

Each stage is a branch-free loop over the first `n` cells of a tile's `scratch` rows. Face i is the lower
face of cell i. `radial_power` is 0, 1 or 2 for planar, cylindrical or spherical geometry.
`component_offset` is the distance from a row of the normal component (U) to that of a transverse one (V or
W). Results near the ends of a pencil are invalid and unused.
"""

import math

from hydro.scheme import offsets
from hydro.scheme.layout import NO_VOID, Record, Scratch

from .arithmetic import clip_value, fast_max, fast_min
from .backend import block_range, jit_device_function, reduce_any
from .geometry import compute_mean_area
from .limiters import (
    compute_flattening,
    compute_row_slope,
    compute_shock_strength,
    limit_characteristic_slopes,
)
from .remap import select_upwind
from .riemann import estimate_wave_speed, limit_face_tension, solve_acoustic_riemann
from .strength import apply_radial_return, compute_trial_strain, get_strain, set_strain
from .tiles import get_padded_length

_INVALID_FACE_COUNT = 2  # at each end of a pencil: their slopes read the adjacent pencil
_MIN_FACE_DISPLACEMENT = 1e-14  # in cell widths; slower faces are fixed, so round-off mixes no materials
_SHOCK_VISCOSITY = 0.5  # kinematic, in units of the shock's velocity jump times the cell width
_COMPRESSION_SAFETY_FACTOR = 1.5  # a cell may lose at most 1 / this of its volume in a step
_MAX_DIFFUSION_NUMBER = 0.25  # half the stability limit of explicit diffusion
_IMPEDANCE_FLOOR_FACTOR = 0.3  # Z² >= this * rho * |ΔP|, the strong-shock scaling, where c is near zero


@jit_device_function
def predict_half_step(scratch: Scratch, n: int, dt_over_dx: float) -> None:
    """Compute the limited slopes, and the Hancock predictor of velocity and pressure at t + dt / 2."""
    for i in block_range(n):
        rho = scratch[offsets.RHO + i]
        c = scratch[offsets.EFFECTIVE_SOUND_SPEED + i]
        u = scratch[offsets.U + i]
        p = scratch[offsets.PRESSURE + i]
        du, dp = limit_characteristic_slopes(
            u - scratch[offsets.U + i - 1],
            scratch[offsets.U + i + 1] - u,
            p - scratch[offsets.PRESSURE + i - 1],
            scratch[offsets.PRESSURE + i + 1] - p,
            rho * c,
            scratch[offsets.MAX_VELOCITY_SLOPE + i],
        )
        flattening = compute_flattening(scratch[offsets.U + i - 1] - scratch[offsets.U + i + 1], c)
        du = flattening * du
        dp = flattening * dp
        # Next to an open crack, the mean density includes void, and its tension would cause oscillations.
        neighbor_tension = fast_min(
            scratch[offsets.MAX_TENSION + i - 1], scratch[offsets.MAX_TENSION + i + 1]
        )
        p = 0.0 if (p < 0.0) & (neighbor_tension == 0.0) & (scratch[offsets.SLOPE_MASK + i] > 0.0) else p
        scratch[offsets.U_SLOPE + i] = du
        scratch[offsets.P_SLOPE + i] = dp
        scratch[offsets.FLATTENING + i] = flattening
        scratch[offsets.U_HALF + i] = u - 0.5 * dt_over_dx * dp / rho
        divergence = du + u * scratch[offsets.GEOMETRIC_FACTOR + i]
        scratch[offsets.P_HALF + i] = p - 0.5 * dt_over_dx * rho * c * c * divergence


@jit_device_function
def solve_face_riemann(scratch: Scratch, n: int, tile: Record) -> None:
    """Solve the Riemann problem at each face for U_STAR and P_STAR, within the cells' limits on tension.

    An acoustic solve estimates the wave strengths, and a second solve uses the resulting shock impedances.
    """
    for i in block_range(n):
        u_left = scratch[offsets.U_HALF + i - 1] + 0.5 * scratch[offsets.U_SLOPE + i - 1]
        p_left = scratch[offsets.P_HALF + i - 1] + 0.5 * scratch[offsets.P_SLOPE + i - 1]
        u_right = scratch[offsets.U_HALF + i] - 0.5 * scratch[offsets.U_SLOPE + i]
        p_right = scratch[offsets.P_HALF + i] - 0.5 * scratch[offsets.P_SLOPE + i]
        rho_left = scratch[offsets.RHO + i - 1]
        c_left = scratch[offsets.EFFECTIVE_SOUND_SPEED + i - 1]
        rho_right = scratch[offsets.RHO + i]
        c_right = scratch[offsets.EFFECTIVE_SOUND_SPEED + i]

        min_impedance = math.sqrt(
            _IMPEDANCE_FLOOR_FACTOR * fast_min(rho_left, rho_right) * abs(p_left - p_right)
        )
        z_left = fast_max(min_impedance, rho_left * c_left)
        z_right = fast_max(min_impedance, rho_right * c_right)
        u, _ = solve_acoustic_riemann(u_left, p_left, z_left, u_right, p_right, z_right)
        c_left = estimate_wave_speed(c_left, u_left - u)
        c_right = estimate_wave_speed(c_right, u - u_right)
        u, p = solve_acoustic_riemann(
            u_left, p_left, rho_left * c_left, u_right, p_right, rho_right * c_right
        )
        scratch[offsets.U_STAR + i] = u
        scratch[offsets.P_STAR + i] = p
        scratch[offsets.LEFT_WAVE_SPEED + i] = c_left
        scratch[offsets.RIGHT_WAVE_SPEED + i] = c_right
    parting_count = 0
    padded_length = get_padded_length(tile)
    for pencil in range(tile.pencil_count):
        for j in block_range(padded_length + 1 - 2 * _INVALID_FACE_COUNT):
            i = pencil * padded_length + _INVALID_FACE_COUNT + j
            max_tension = fast_min(scratch[offsets.MAX_TENSION + i - 1], scratch[offsets.MAX_TENSION + i])
            parting_count += scratch[offsets.P_STAR + i] < -max_tension
    if reduce_any(parting_count):
        for i in block_range(n):
            scratch[offsets.U_STAR + i], scratch[offsets.P_STAR + i] = limit_face_tension(
                scratch[offsets.U_STAR + i],
                scratch[offsets.P_STAR + i],
                scratch[offsets.RHO + i - 1] * scratch[offsets.LEFT_WAVE_SPEED + i],
                scratch[offsets.MAX_TENSION + i - 1],
                scratch[offsets.RHO + i] * scratch[offsets.RIGHT_WAVE_SPEED + i],
                scratch[offsets.MAX_TENSION + i],
            )


@jit_device_function
def compute_swept_volumes(
    scratch: Scratch, n: int, dt_over_dx: float, radial_power: int, min_density: float, void_id: int
) -> None:
    """Compute the mean area and the swept volume of each face from U_STAR.

    No mass leaves a cell below `min_density`, because a crack empties exponentially and would underflow.
    That excludes void, and the mixed cells of a case that has it, since a surface must move through them.
    """
    min_speed = _MIN_FACE_DISPLACEMENT / dt_over_dx if dt_over_dx > 0.0 else 0.0
    min_blocked_id = -math.inf if void_id == NO_VOID else 0.0
    for i in block_range(n):
        u = scratch[offsets.U_STAR + i]
        donor_id = select_upwind(scratch, offsets.MATERIAL_ID + i, u > 0.0)
        donor_density = select_upwind(scratch, offsets.RHO + i, u > 0.0)
        is_blocked = (donor_density < min_density) & (donor_id >= min_blocked_id) & (donor_id != void_id)
        u = 0.0 if (abs(u) < min_speed) | is_blocked else u
        area = compute_mean_area(scratch[offsets.RADIUS + i], dt_over_dx * u, radial_power)
        scratch[offsets.U_STAR + i] = u
        scratch[offsets.AREA + i] = area
        scratch[offsets.SWEPT_VOLUME + i] = dt_over_dx * u * area


@jit_device_function
def update_lagrangian_state(scratch: Scratch, n: int, dt_over_dx: float) -> None:
    """Update density, normal velocity and energy from the face states, and compute the CFL speeds.

    The work is evaluated in the cell's rest frame, which conserves total energy without subtracting a large
    kinetic energy from it.
    """
    for i in block_range(n):
        volume = scratch[offsets.VOLUME + i]
        u = scratch[offsets.U + i]
        mass = scratch[offsets.RHO + i] * volume
        inverse_mass = 1.0 / mass
        inverse_volume = scratch[offsets.RHO + i] * inverse_mass
        area_low = scratch[offsets.AREA + i]
        u_low = scratch[offsets.U_STAR + i]
        p_low = scratch[offsets.P_STAR + i]
        area_high = scratch[offsets.AREA + i + 1]
        u_high = scratch[offsets.U_STAR + i + 1]
        p_high = scratch[offsets.P_STAR + i + 1]

        # The face on the axis has zero area, so its pressure must act through the geometric source term.
        geometric_factor = scratch[offsets.GEOMETRIC_FACTOR + i]
        axis_weight = fast_min(1.0, geometric_factor * geometric_factor)
        p = scratch[offsets.P_HALF + i] + axis_weight * (0.5 * (p_low + p_high) - scratch[offsets.P_HALF + i])
        geometric_force = (p + scratch[offsets.HOOP_STRESS + i]) * (area_high - area_low)
        velocity_increment = (
            dt_over_dx * (area_low * p_low - area_high * p_high + geometric_force) * inverse_mass
        )
        mean_velocity = u + 0.5 * velocity_increment
        work = dt_over_dx * (
            area_low * p_low * (u_low - mean_velocity)
            - area_high * p_high * (u_high - mean_velocity)
            - geometric_force * mean_velocity
        )

        volume_change = scratch[offsets.SWEPT_VOLUME + i + 1] - scratch[offsets.SWEPT_VOLUME + i]
        lagrangian_volume = volume + volume_change
        scratch[offsets.MASS + i] = mass
        scratch[offsets.LAGRANGIAN_VOLUME + i] = lagrangian_volume
        scratch[offsets.RHO + i] = mass / lagrangian_volume
        scratch[offsets.U + i] = u + velocity_increment
        scratch[offsets.ENERGY + i] += work * inverse_mass
        scratch[offsets.WORK + i] = work

        inflow = fast_max(0.0, area_low * u_low) - fast_min(0.0, area_high * u_high)
        net_inflow = area_low * u_low - area_high * u_high
        inflow_speed = fast_max(inflow, _COMPRESSION_SAFETY_FACTOR * net_inflow) * inverse_volume
        scratch[offsets.INFLOW_SPEED + i] = inflow_speed
        wave_rate_low = area_low * scratch[offsets.RIGHT_WAVE_SPEED + i]
        wave_rate_high = area_high * scratch[offsets.LEFT_WAVE_SPEED + i + 1]
        mean_wave_speed = 0.5 * (wave_rate_low + wave_rate_high) * inverse_volume
        scratch[offsets.SIGNAL_SPEED + i] = fast_max(inflow_speed, mean_wave_speed)


@jit_device_function
def add_deviatoric_stress(scratch: Scratch, n: int) -> None:
    """Replace PRESSURE by the total compressive normal stress, P - 2 G strain_nn.

    MAX_TENSION gains the deviator's largest value, unless the cell is open.
    """
    for i in block_range(n):
        twice_g = 2.0 * scratch[offsets.SHEAR_MODULUS + i]
        scratch[offsets.PRESSURE + i] -= twice_g * scratch[offsets.STRAIN_NN + i]
        max_deviator = twice_g * scratch[offsets.YIELD_STRAIN + i]
        scratch[offsets.MAX_TENSION + i] += max_deviator if scratch[offsets.MAX_TENSION + i] > 0.0 else 0.0


@jit_device_function
def predict_shear_half_step(scratch: Scratch, n: int, dt_over_dx: float, component_offset: int) -> None:
    """Compute the slopes and the half-step velocity of one transverse component.

    The shear stress has the sign convention of a pressure.
    """
    velocity_row = offsets.U + component_offset
    strain_row = offsets.STRAIN_TT + component_offset  # STRAIN_NT or STRAIN_NB
    for i in block_range(n):
        scratch[offsets.SHEAR_STRESS + i] = (
            -2.0 * scratch[offsets.SHEAR_MODULUS + i] * scratch[strain_row + i]
        )
    for i in block_range(n):
        max_slope = scratch[offsets.MAX_VELOCITY_SLOPE + i]
        stress_slope = compute_row_slope(scratch, offsets.SHEAR_STRESS + i) if max_slope > 0.0 else 0.0
        force = stress_slope + scratch[offsets.SHEAR_STRESS + i] * scratch[offsets.GEOMETRIC_FACTOR + i]
        scratch[offsets.U_SLOPE + component_offset + i] = clip_value(
            compute_row_slope(scratch, velocity_row + i), -max_slope, max_slope
        )
        scratch[offsets.P_SLOPE + component_offset + i] = stress_slope
        scratch[offsets.U_HALF + component_offset + i] = (
            scratch[velocity_row + i] - 0.5 * dt_over_dx * force / scratch[offsets.RHO + i]
        )


@jit_device_function
def predict_deviatoric_stress(scratch: Scratch, n: int, dt_over_dx: float, radial_power: int) -> None:
    """Correct the elastic, planar half step of `predict_half_step` for yield and hoop stress."""
    for i in block_range(n):
        half_dt_over_dx = 0.5 * dt_over_dx
        twice_g = 2.0 * scratch[offsets.SHEAR_MODULUS + i]
        geometric_factor = scratch[offsets.GEOMETRIC_FACTOR + i]
        strain = get_strain(scratch, i)
        normal_strain = half_dt_over_dx * scratch[offsets.U_SLOPE + i]
        volume_strain = normal_strain + half_dt_over_dx * scratch[offsets.U + i] * geometric_factor
        trial_strain = compute_trial_strain(
            strain,
            normal_strain,
            volume_strain,
            half_dt_over_dx * scratch[offsets.V_SLOPE + i],
            half_dt_over_dx * scratch[offsets.W_SLOPE + i],
            radial_power,
        )
        (nn, tt, nt, nb, _), _ = apply_radial_return(trial_strain, scratch[offsets.YIELD_STRAIN + i])
        hoop_stress = twice_g * (2.0 * nn + tt)
        scratch[offsets.P_HALF + i] += twice_g * (2 / 3 * volume_strain + strain[0] - nn)
        scratch[offsets.U_HALF + i] += (
            half_dt_over_dx * hoop_stress * geometric_factor / scratch[offsets.RHO + i]
        )
        scratch[offsets.HOOP_STRESS + i] = hoop_stress
        scratch[offsets.V_STRESS_HALF + i] = -twice_g * nt
        scratch[offsets.W_STRESS_HALF + i] = -twice_g * nb
        scratch[offsets.SHEAR_IMPEDANCE + i] = math.sqrt(0.5 * twice_g * scratch[offsets.RHO + i])
        scratch[offsets.MAX_SHEAR_STRESS + i] = (
            0.5 * math.sqrt(3.0) * twice_g * scratch[offsets.YIELD_STRAIN + i]
        )


@jit_device_function
def solve_shear_riemann(scratch: Scratch, n: int, component_offset: int) -> None:
    """Solve the acoustic Riemann problem for one shear wave at each face, and cap its stress at yield."""
    v_half_row = offsets.U_HALF + component_offset
    v_slope_row = offsets.U_SLOPE + component_offset
    v_star_row = offsets.U_STAR + component_offset
    stress_half_row = offsets.P_HALF + component_offset
    stress_slope_row = offsets.P_SLOPE + component_offset
    stress_star_row = offsets.P_STAR + component_offset
    for i in block_range(n):
        v, stress = solve_acoustic_riemann(
            scratch[v_half_row + i - 1] + 0.5 * scratch[v_slope_row + i - 1],
            scratch[stress_half_row + i - 1] + 0.5 * scratch[stress_slope_row + i - 1],
            scratch[offsets.SHEAR_IMPEDANCE + i - 1],
            scratch[v_half_row + i] - 0.5 * scratch[v_slope_row + i],
            scratch[stress_half_row + i] - 0.5 * scratch[stress_slope_row + i],
            scratch[offsets.SHEAR_IMPEDANCE + i],
        )
        max_stress = fast_min(
            scratch[offsets.MAX_SHEAR_STRESS + i - 1], scratch[offsets.MAX_SHEAR_STRESS + i]
        )
        scratch[v_star_row + i] = v
        scratch[stress_star_row + i] = clip_value(stress, -max_stress, max_stress)


@jit_device_function
def add_shock_viscosity(
    scratch: Scratch, n: int, dt_over_dx: float, component_offset: int, has_strength: bool
) -> bool:
    """Add artificial shear viscosity inside shocks whose front is parallel to the sweep direction.

    This couples the cells along the front, which suppresses the carbuncle instability. Returns whether any
    shear stress acts on the component.
    """
    velocity_row = offsets.U + component_offset
    compression_row = offsets.V_COMPRESSION - offsets.ROW_STRIDE + component_offset
    v_star_row = offsets.U_STAR + component_offset
    stress_star_row = offsets.P_STAR + component_offset
    shocked_count = 0
    for i in block_range(n):
        scratch[offsets.SHOCK_STRENGTH + i] = shock_strength = compute_shock_strength(
            scratch[compression_row + i], scratch[offsets.EFFECTIVE_SOUND_SPEED + i]
        )
        shocked_count += shock_strength > 0.0
    is_viscous = reduce_any(shocked_count)
    if is_viscous and not has_strength:
        for i in block_range(n):
            scratch[v_star_row + i] = 0.5 * (scratch[velocity_row + i - 1] + scratch[velocity_row + i])
            scratch[stress_star_row + i] = 0.0
    if is_viscous:
        max_speed = _MAX_DIFFUSION_NUMBER / dt_over_dx
        for i in block_range(n):
            velocity_jump = fast_max(
                scratch[offsets.SHOCK_STRENGTH + i - 1], scratch[offsets.SHOCK_STRENGTH + i]
            )
            diffusion_speed = fast_min(max_speed, _SHOCK_VISCOSITY * velocity_jump)
            rho = fast_min(scratch[offsets.RHO + i - 1], scratch[offsets.RHO + i])
            scratch[stress_star_row + i] += (
                rho * diffusion_speed * (scratch[velocity_row + i - 1] - scratch[velocity_row + i])
            )
    return has_strength or is_viscous


@jit_device_function
def update_transverse_velocity(scratch: Scratch, n: int, dt_over_dx: float, component_offset: int) -> None:
    """Update one transverse velocity, and the energy, from the shear stress at the faces."""
    v_star_row = offsets.U_STAR + component_offset
    stress_star_row = offsets.P_STAR + component_offset
    for i in block_range(n):
        force_low = scratch[offsets.AREA + i] * scratch[stress_star_row + i]
        force_high = scratch[offsets.AREA + i + 1] * scratch[stress_star_row + i + 1]
        inverse_mass = 1.0 / scratch[offsets.MASS + i]
        velocity_increment = dt_over_dx * (force_low - force_high) * inverse_mass
        mean_velocity = scratch[offsets.U + component_offset + i] + 0.5 * velocity_increment
        work = dt_over_dx * (
            force_low * (scratch[v_star_row + i] - mean_velocity)
            - force_high * (scratch[v_star_row + i + 1] - mean_velocity)
        )
        scratch[offsets.U + component_offset + i] += velocity_increment
        scratch[offsets.ENERGY + i] += work * inverse_mass
        scratch[offsets.WORK + i] += work


@jit_device_function
def update_strain(scratch: Scratch, n: int, dt_over_dx: float, radial_power: int) -> None:
    """Update the strain from the face velocities, with radial return. ENERGY already has the plastic work."""
    for i in block_range(n):
        width_change = dt_over_dx * (scratch[offsets.U_STAR + i + 1] - scratch[offsets.U_STAR + i])
        inverse_width = 1.0 / (1.0 + 0.5 * width_change)
        old_volume = scratch[offsets.VOLUME + i]
        new_volume = scratch[offsets.LAGRANGIAN_VOLUME + i]
        trial_strain = compute_trial_strain(
            get_strain(scratch, i),
            width_change * inverse_width,
            2.0 * (new_volume - old_volume) / (new_volume + old_volume),
            dt_over_dx * (scratch[offsets.V_STAR + i + 1] - scratch[offsets.V_STAR + i]) * inverse_width,
            dt_over_dx * (scratch[offsets.W_STAR + i + 1] - scratch[offsets.W_STAR + i]) * inverse_width,
            radial_power,
        )
        strain, plastic_increment = apply_radial_return(trial_strain, scratch[offsets.YIELD_STRAIN + i])
        set_strain(scratch, i, strain)
        scratch[offsets.PLASTIC_STRAIN + i] += plastic_increment
