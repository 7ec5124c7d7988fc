"""The sampling of training states, and the scales of their relative errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.core.material import Material
from eosplug.core.state import Array
from eosplug.models import register_type
from eosplug.models.jets import Jet, to_density_temperature, to_log_coordinates
from eosplug.models.model import validate_positive_range

Range = tuple[float, float]
_LOG_MARGIN = 1e-9  # keeps a point on its side of the cavitation density despite round-off
_SHOCK_COUNT = 40
_MAX_SQRT_MACH = 1.6  # shocks are uniform in sqrt(particle speed / ambient sound speed), up to this
_RELEASE_POINT_COUNT = 12  # for each shock
_RELEASE_SPACING_POWER = 1.5  # concentrates those points near the Hugoniot
_RELEASE_DENSITY_RATIO = 0.7  # the final density of a release, over the ambient density
_MIN_RELEASE_TEMPERATURE_RATIO = 0.8  # over the ambient temperature
_MAX_RELEASE_GRUNEISEN = 1.5
_PATH_SIGMA = (0.04, 0.15)  # standard deviations of samples about the shock path, in ln V and ln T
_PATH_SIGMA_FACTORS = (1.0, 1.0, 4.0)  # one is drawn for each sample
_PATH_OVERSAMPLING = 10  # candidates for each sample, since some fall outside the region
_TYPICAL_CV_QUANTILE = 0.3
_SOUND_SPEED_WEIGHT = 0.02  # of c^2 in the scale of PV
_THERMAL_WEIGHT = 0.2  # of T cv in the scale of PV
_PRESSURE_WEIGHT = 0.3  # of the scale of PV in the scale of e and TS


@register_type("region")
@dataclass(frozen=True)
class StateBox:
    """A rectangle in density and temperature."""

    rho: Range
    temperature: Range

    @property
    def corners(self) -> tuple[Array, Array]:
        """The minimum and the maximum of x = (ln V, ln T)."""
        low, high = to_log_coordinates(np.array(self.rho[::-1]), np.array(self.temperature))
        return low + _LOG_MARGIN, high - _LOG_MARGIN

    def contains_points(self, x: Array) -> NDArray[np.bool_]:
        low, high = self.corners
        return np.asarray(((x >= low) & (x <= high)).all(axis=-1))

    def find_cavitation_density(self, *materials: Material) -> float | None:
        """Return the first cavitation density of `materials` inside the box. A may jump there."""
        densities = (material.cavitation_density for material in materials)
        return next(
            (
                cavitation_density
                for cavitation_density in densities
                if cavitation_density and self.rho[0] < cavitation_density < self.rho[1]
            ),
            None,
        )

    def split_at_cavitation(self, *materials: Material) -> list["StateBox"]:
        """Return the boxes above and below the cavitation density, or this box alone if it has none."""
        cavitation_density = self.find_cavitation_density(*materials)
        rho_min, rho_max = self.rho
        return (
            [
                StateBox(rho, self.temperature)
                for rho in ((cavitation_density, rho_max), (rho_min, cavitation_density))
            ]
            if cavitation_density
            else [self]
        )

    def evaluate_jet(self, material: Material, x: Tensor) -> Jet:
        """Return the jet of `material` at `x`, extrapolated quadratically outside the box."""
        state = material.state(**to_density_temperature(self.clip_points(x)))
        return Jet.from_state(state, x.device).evaluate_taylor(x)

    def clip_points(self, x: Tensor) -> Tensor:
        """Return the points of the box that are nearest to `x`."""
        low, high = (torch.as_tensor(corner).to(x) for corner in self.corners)
        return x.nan_to_num().clamp(low, high)


def find_common_box(
    *materials: Material, rho: Range | None = None, temperature: Range | None = None
) -> StateBox:
    """Return the box that all `materials` cover, within the limits `rho` and `temperature`."""
    box = []
    for name, limits in (("rho", rho), ("temperature", temperature)):
        ranges = [(f"{material.name} covers", getattr(material, f"{name}_range")) for material in materials]
        if limits is not None:
            ranges.append(("the fit asks for", validate_positive_range(name, limits)))
        lows, highs = zip(*(bounds for _, bounds in ranges), strict=True)
        if not max(lows) < min(highs):
            description = ", ".join(f"{label} {low:.4g} to {high:.4g}" for label, (low, high) in ranges)
            raise EosError(f"There is no common range of {name} to fit: {description}.")
        box.append((float(max(lows)), float(min(highs))))
    return StateBox(*box)


def compute_shock_path(material: Material | None) -> Array:
    """Return points x on the principal Hugoniot and on its releases. The first is the ambient state."""
    if material is None:
        return np.empty((0, 2))
    ambient = material.ambient()
    shocked = material.hugoniot(
        ambient.sound_speed * np.linspace(0, _MAX_SQRT_MACH, _SHOCK_COUNT) ** 2, ambient
    )
    expansion = np.linspace(0.0, 1.0, _RELEASE_POINT_COUNT)[:, None] ** _RELEASE_SPACING_POWER
    rho = shocked.rho * (_RELEASE_DENSITY_RATIO * ambient.rho / shocked.rho) ** expansion
    # An approximate isentrope, which needs no root finding.
    temperature = shocked.temperature * (rho / shocked.rho) ** np.clip(
        shocked.gruneisen, 0.0, _MAX_RELEASE_GRUNEISEN
    )
    return to_log_coordinates(
        rho, np.maximum(temperature, _MIN_RELEASE_TEMPERATURE_RATIO * ambient.temperature)
    ).reshape(-1, 2)


def draw_sample_points(region: StateBox, path_points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return points x [count, 2]: half log-uniform, and half scattered about `path_points`."""
    x = rng.uniform(*region.corners, size=(count, 2))
    if len(path_points):
        sigma = rng.choice(_PATH_SIGMA_FACTORS, size=(_PATH_OVERSAMPLING * count, 1)) * _PATH_SIGMA
        candidates = rng.choice(path_points, _PATH_OVERSAMPLING * count) + sigma * rng.normal(
            size=sigma.shape
        )
        candidates = candidates[region.contains_points(candidates)][: count // 2]
        x[: len(candidates)] = candidates
    return x


class ErrorScales(NamedTuple):
    """The specific energies by which errors are divided, at each sample."""

    pressure_volume: Tensor
    energy: Tensor  # for e and TS
    temperature_cv: Tensor  # T times a typical cv, which latent heat does not inflate

    @classmethod
    def from_target(cls, target: Jet) -> "ErrorScales":
        """Return scales based on |PV|, with floors for where the pressure is near zero."""
        temperature = target.x[:, 1].exp()
        temperature_cv = temperature * (target.temperature_cv / temperature).quantile(_TYPICAL_CV_QUANTILE)
        pressure_volume = (
            target.y[:, 0].abs()
            + _SOUND_SPEED_WEIGHT * target.sound_speed_squared
            + _THERMAL_WEIGHT * temperature_cv
        )
        return cls(pressure_volume, temperature_cv + _PRESSURE_WEIGHT * pressure_volume, temperature_cv)
