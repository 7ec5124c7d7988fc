"""Shocks, isentropes and impedance matching, for any material."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from eosplug.core.errors import EosError
from eosplug.core.roots import DensityProblem, find_bracketed_roots
from eosplug.core.state import Array, Shock, State, Status, Wave, flatten_inputs, reshape_state
from eosplug.core.units import Units

# Below this Mach number of the piston, round-off dominates the jump, so the shock speed is set to c.
_MAX_ACOUSTIC_MACH = 1e-7
_QUADRATURE_POINT_COUNT = 2000  # of the Riemann integral
# These four are in ln(rho / rho0).
_INITIAL_BRACKET = 0.7
_MIN_HEADROOM = 1e-6  # a start closer to the maximum density gets the whole initial bracket
_MAX_HEADROOM = 1.4  # a nearer maximum density may have a pole just past it, which an expansion would skip
_MAX_EXPANSION = 8.0
_TYPICAL_HUGONIOT_SLOPE = 1.5  # dUs/dup, for an initial guess


class WaveMaterial(Protocol):
    """The members of `Material` that wave curves use."""

    name: str
    rho_range: tuple[float, float]
    units: Units

    def ambient(self) -> State: ...

    def hugoniot(self, up: ArrayLike, start: State | None = None) -> Shock: ...

    def _solve_state_at_density(self, rho: Array, variable: str, target: Array, /) -> State: ...

    def _solve_state_at_pressure(self, variable: str, fixed: Array, pressure: Array, /) -> State: ...

    def _solve_density(self, problem: DensityProblem, /) -> tuple[Array, State]: ...


def compute_hugoniot(
    material: WaveMaterial, up: ArrayLike, start: State, porous_rho: ArrayLike | None
) -> Shock:
    """Solve the Rankine-Hugoniot conditions for the compression ln(rho / rho0)."""
    shape, (speed, rho0, energy0, pressure0, sound_speed0, temperature0, grain_rho) = flatten_inputs(
        up=up,
        porous_rho=start.rho if porous_rho is None else porous_rho,
        energy=start.energy,
        pressure=start.pressure,
        sound_speed=start.sound_speed,
        temperature=start.temperature,
        rho=start.rho,
    )
    if not (np.isfinite(speed) & (speed >= 0) & (rho0 > 0)).all():
        raise EosError("A Hugoniot needs finite particle speeds >= 0 and a positive initial density.")

    def compute_energy(compression: Array, up: Array, rho0: Array, energy0: Array, pressure0: Array) -> Array:
        return energy0 + (-pressure0 * np.expm1(-compression) / rho0 + up**2 / 2)

    def compute_residual(
        compression: Array, pressure: Array, up: Array, rho0: Array, energy0: Array, pressure0: Array
    ) -> Array:
        return -(pressure - pressure0) * np.expm1(-compression) / rho0 - up**2

    # Extrapolated pressures may fall with density, so the first bracket ends at the edge of the range.
    headroom = np.log(material.rho_range[1] / rho0)
    upper_bound = np.where(
        (headroom > _MIN_HEADROOM) & (headroom < _MAX_HEADROOM), headroom, _INITIAL_BRACKET
    )
    strain = speed / (sound_speed0 + _TYPICAL_HUGONIOT_SLOPE * speed)
    problem = DensityProblem(
        "energy",
        compute_energy,
        compute_residual,
        (speed, rho0, energy0, pressure0),
        rho0,
        np.zeros_like(rho0),
        upper_bound,
        _MAX_EXPANSION,
        guess=np.where(speed > 0, np.log(grain_rho / rho0) - np.log1p(-strain), 0.0),
        temperature_guess=temperature0,
    )
    compression, state = material._solve_density(problem)
    failed = state.status & Status.INVALID != 0
    if failed.any():
        raise EosError(f"{material.name} has no shock state at up = {speed[failed][0]:g}.")
    is_acoustic = speed < _MAX_ACOUSTIC_MACH * sound_speed0
    shock_speed = np.divide(speed, -np.expm1(-compression), out=sound_speed0.copy(), where=~is_acoustic)
    return reshape_state(Shock(**vars(state), particle_speed=speed, shock_speed=shock_speed), shape)


def compute_isentrope(material: WaveMaterial, start: State, pressure: ArrayLike) -> Wave:
    """Follow one isentrope. The particle speed changes by the Riemann integral of c dln(rho)."""
    if np.size(start.entropy) != 1 or not np.isfinite(start.entropy).all():
        raise EosError("An isentrope starts from one state, of a material that defines its entropy.")
    entropy = np.ravel(start.entropy)
    log_rho0 = np.log(np.ravel(start.rho))
    shape, (target,) = flatten_inputs(pressure=pressure)
    state = material._solve_state_at_pressure("entropy", np.resize(entropy, target.size), target)
    failed = state.status & Status.INVALID != 0
    if failed.any():
        raise EosError(f"This isentrope of {material.name} does not reach pressure {target[failed][0]:g}.")

    log_rho = np.append(np.log(state.rho), log_rho0)
    log_rho_nodes = np.union1d(log_rho, np.linspace(log_rho.min(), log_rho.max(), _QUADRATURE_POINT_COUNT))
    midpoint_rho = np.exp((log_rho_nodes[1:] + log_rho_nodes[:-1]) / 2)
    sound_speed = material._solve_state_at_density(
        midpoint_rho, "entropy", np.resize(entropy, midpoint_rho.size)
    ).sound_speed
    integral = np.interp(
        log_rho, log_rho_nodes, np.append(0.0, np.cumsum(sound_speed * np.diff(log_rho_nodes)))
    )
    speed = np.ravel(getattr(start, "particle_speed", 0.0)) + integral[-1] - integral[:-1]
    return reshape_state(Wave(**vars(state), particle_speed=speed), shape)


class Impact(NamedTuple):
    """The shocks on both sides of an impact. The interface moves at `target.particle_speed`."""

    flyer: Shock
    target: Shock


def impedance_match(flyer: WaveMaterial, target: WaveMaterial, speed: ArrayLike) -> Impact:
    """Compute the shocks of a planar impact between two materials in their ambient states.

    Args:
        flyer: The moving material.
        target: The material at rest, in the same unit system.
        speed: The flyer's speed, in that system (km/s by default).

    Returns:
        The shocked state of each material.

    Raises:
        EosError: If the unit systems differ, or either material has no such shock state.
    """
    if flyer.units != target.units:
        raise EosError(f"The flyer is in {flyer.units.name} units and the target in {target.units.name}.")
    shape, (speeds,) = flatten_inputs(speed=speed)
    flyer_start = flyer.ambient()
    target_start = target.ambient()

    def compute_impact(speed_fraction: Array, speeds: Array) -> Impact:
        return Impact(
            flyer.hugoniot((1 - speed_fraction) * speeds, flyer_start),
            target.hugoniot(speed_fraction * speeds, target_start),
        )

    def compute_residual(speed_fraction: Array, speeds: Array) -> Array:
        impact = compute_impact(speed_fraction, speeds)
        return impact.target.pressure - impact.flyer.pressure

    speed_fraction, _ = find_bracketed_roots(compute_residual, 0.0, 1.0, (speeds,))
    return compute_impact(speed_fraction.reshape(shape), speeds.reshape(shape))
