"""Point-wise formulae of spall damage and cavitation."""

import math

from hydro.scheme.layout import (
    CAVITATION_FRACTION,
    SOFTENING_STRAIN,
    Record,
)

from .arithmetic import TINY, clip_value, fast_max, fast_min
from .backend import jit_inline

# A cell past its spall strength opens after the spall time, or sooner if it reaches `failure_tension`.
SPALL_TIME = 3e-8  # s, without strength
_DUCTILE_TIME_FACTOR = 7.0  # on that time, in a solid whose voids grow by plastic flow
_MIN_SPALL_CELLS = 20  # the spall time is at least that in which sound crosses so many cells, to resolve it
# Per spall time. Without strength, stretching at twice this rate grows many voids and no single crack.
_SLOW_STRAIN = 3e-3
_MIN_STRAIN = 5e-4  # per spall time; below it a crack slows, so that it stops where the stretching does
_CRACK_POROSITY = 5.5e-4  # no crack starts in a cell with less, such as one that a wave holds at its limit
_RUNAWAY_DAMAGE = 0.1  # a crack with more goes on opening at any rate


@jit_inline
def compute_damage_speed(spall_rate: float, c: float, shear_modulus: float) -> float:
    """Return the cell width over the time in which a spall opens. `spall_rate` is that for SPALL_TIME."""
    rate = spall_rate * (1 / _DUCTILE_TIME_FACTOR if shear_modulus > 0.0 else 1.0)
    return fast_min(c * (1 / _MIN_SPALL_CELLS), rate)


@jit_inline
def grow_damage(material: Record, p: float, max_tension: float, strain: float, progress: float) -> float:
    """Return the `max_tension` of a cell past its spall strength, after a sweep with the volume `strain`.

    Damage is the fourth power of the elapsed fraction of the spall time. The sweep lasts `progress` of that.
    `p` is the pressure that the intact material would have.
    """
    damage = fast_max(0.0, 1.0 - max_tension / (material.spall_strength + TINY))
    strain_rate = strain / (progress + TINY)
    speed = strain_rate / _MIN_STRAIN
    if damage < _RUNAWAY_DAMAGE:
        porosity = -(p + material.spall_strength) * SOFTENING_STRAIN / material.softening_range
        speed = fast_min(speed, porosity / _CRACK_POROSITY - 1.0)
        if material.shear_modulus == 0.0:
            speed = fast_min(speed, 2.0 - strain_rate / _SLOW_STRAIN)
    elapsed = math.sqrt(math.sqrt(damage))
    added_damage = (elapsed + progress * clip_value(speed, 0.0, 1.0)) ** 4 - elapsed**4
    return fast_max(0.0, max_tension - material.spall_strength * added_damage)


@jit_inline
def compute_undamaged_fraction(material: Record, rho: float, p: float) -> float:
    """Return a bound on 1 - damage, which fades to 0 at `failure_tension` or at the cavitation density.

    `p` is the pressure that the intact material would have at `rho`, so it measures the growth of voids.
    The fading makes the flow continuous in the equation of state.
    """
    tension_margin = (p + material.failure_tension) / material.softening_range
    density_margin = (1.0 - material.cavitation_density / rho) / SOFTENING_STRAIN
    return clip_value(fast_min(tension_margin, density_margin), 0.0, 1.0)


@jit_inline
def limit_cavitated_state(
    material: Record, rho: float, energy: float, p: float, c: float, is_soft: bool
) -> tuple[float, float]:
    """Return the P and c of a cell whose closure has no vapour and gives `p` and `c` at (`rho`, `energy`).

    Such a formula keeps a finite stress as rho tends to zero, so its c diverges. Below the cavitation
    density, tension or the lack of a real sound speed (`is_soft`) means fragments at zero pressure.
    A positive pressure stays, unless c exceeds that of a gas with the same energy.
    """
    if rho >= material.cavitation_density or material.release_sound_squared == 0.0:
        return p, c
    if is_soft or p < 0.0:
        density_ratio = CAVITATION_FRACTION * rho / material.cavitation_density
        return 0.0, density_ratio * math.sqrt(density_ratio * material.release_sound_squared)
    thermal_energy = fast_max(0.0, energy - material.release_energy)
    max_sound_squared = material.release_sound_squared + material.sound_squared_per_energy * thermal_energy
    scale = fast_min(1.0, max_sound_squared / (c * c + TINY))
    return scale * p, math.sqrt(scale) * c


@jit_inline
def compute_bulk_modulus(material: Record, rho: float, c: float) -> float:
    """Return the bulk modulus for a sudden compression: rho c², with a floor below the cavitation density.

    A cavitated metal has zero modulus until its voids close, so one step could compress it far past full
    density. The floor is the modulus of the solid's Murnaghan isentrope, extrapolated to `rho`.
    """
    density_ratio = rho / material.reference_density
    porous_modulus = (
        material.bulk_modulus * (density_ratio * density_ratio) ** 2
        if rho < material.cavitation_density
        else 0.0
    )
    return fast_max(porous_modulus, rho * c * c)
