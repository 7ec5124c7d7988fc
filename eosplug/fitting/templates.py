"""An analytic template with one first-order transition, as the base of a symplectic correction."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from eosplug.models import register_type
from eosplug.models.analytic import Analytic, Ranges
from eosplug.models.model import to_float64_tensor


@register_type("transition-template")
@dataclass(eq=False, repr=False)
class Transition(Analytic):
    """A monatomic ideal gas whose pressure increases by `strength` above the specific volume `location`.

    That is eq. 12 of Kevrekidis et al. (2024), which is not convex. This model is its convex hull, with
    the coexistence pressure P = strength / (1 - exp(-strength location / RT)).

    Attributes:
        location: The specific volume of the transition, in cm^3/g.
        strength: The pressure jump, in GPa.
        gas_constant: The specific gas constant R, in MJ/kg/K.
        solid: The name of the dense phase. If the target uses the same name, training matches their
            phase boundaries.
    """

    location: float
    strength: float
    gas_constant: float
    solid: str = "solid"
    form: ClassVar[str] = "transition"
    lower_bounds: ClassVar[dict[str, float]] = {"location": 0.0, "strength": 0.0, "gas_constant": 0.0}

    @property
    def parameters(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.lower_bounds}

    @property
    def phases(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.solid, "liquid", f"{self.solid}+liquid"

    def get_default_ranges(self) -> Ranges:
        scale = self.strength * self.location / self.gas_constant
        return (0.1 / self.location, 10 / self.location), (0.1 * scale, 1e3 * scale)

    def _compute_coexistence(self, temperature: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the coexistence pressure, and the specific volumes of the solid and the liquid."""
        rt = self.gas_constant * temperature
        gas_pressure = self.strength / torch.expm1(self.strength * self.location / rt)
        return gas_pressure + self.strength, rt / (gas_pressure + self.strength), rt / gas_pressure

    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        volume = 1 / to_float64_tensor(rho)
        temperature = to_float64_tensor(temperature)
        pressure, solid_volume, liquid_volume = self._compute_coexistence(temperature)

        def compute_gas_energy(volume: Tensor) -> Tensor:
            return -self.gas_constant * temperature * (volume.log() + 1.5 * temperature.log())

        liquid_energy = compute_gas_energy(volume) - self.strength * (volume - self.location)
        mixture_energy = compute_gas_energy(solid_volume) - pressure * (volume - solid_volume)
        return torch.where(
            volume < solid_volume,
            compute_gas_energy(volume),
            torch.where(volume > liquid_volume, liquid_energy, mixture_energy),
        )

    def phase_index(self, rho: Tensor, temperature: Tensor) -> Tensor:
        _, solid_volume, liquid_volume = self._compute_coexistence(temperature)
        return torch.where(rho * solid_volume > 1, 0, torch.where(rho * liquid_volume < 1, 1, 2))
