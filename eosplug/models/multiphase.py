"""Models built from given branches: several phases, or one user-defined function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.core.units import get_unit_system
from eosplug.models.derivatives import Branch
from eosplug.models.equilibrium.model import Equilibrium
from eosplug.models.fluid import FluidBranchMixin
from eosplug.models.model import to_float64_tensor, validate_positive_range
from eosplug.models.storage import register_type


@register_type("multiphase")
class Multiphase(Equilibrium, FluidBranchMixin):
    """The phase equilibrium of several free-energy branches.

    Args:
        name: Name of the material.
        branches: Specific Helmholtz energy `A(rho, T)` of each phase, in torch and in `units`. The functions
            must broadcast their arguments. The fluid is the last one.
        rho: (low, high) density range, in `units`.
        temperature: (low, high) temperature range, in `units`.
        cavitation_density: Density at and above which the material carries tension, in `units`.
        constants: Material constants, such as `molar_mass` in g/mol.
        units: "sesame", "si", "cgs" or "reduced".

    Raises:
        EosError: If a range or `units` is invalid.
    """

    def __init__(
        self,
        name: str,
        branches: dict[str, Branch],
        rho: tuple[float, float],
        temperature: tuple[float, float],
        cavitation_density: float | None = None,
        constants: dict[str, float] | None = None,
        units: str = "sesame",
    ) -> None:
        self.name = name
        self.branches = dict(branches)
        self.units = get_unit_system(units)
        self.rho_range = validate_positive_range("density", rho)
        self.temperature_range = validate_positive_range("temperature", temperature)
        if cavitation_density is not None:
            self._tension_min_density = max(cavitation_density, self.rho_range[0])
            self.cavitation_density = cavitation_density if cavitation_density > self.rho_range[0] else None
        self.constants = dict(constants or {})

    def arguments(self) -> dict[str, Any]:
        """Return the constructor arguments, which a model file stores."""
        attributes = {key: getattr(self, key) for key in ("name", "branches", "constants")}
        ranges = {"rho": self.rho_range, "temperature": self.temperature_range}
        return (
            attributes | ranges | {"cavitation_density": self._tension_min_density, "units": self.units.name}
        )

    def with_branches(self, branches: dict[str, Branch], name: str | None = None) -> "Multiphase":
        """Return the equilibrium of other branches, with this model's ranges and constants.

        Args:
            branches: As for the constructor.
            name: Name of the result. The default is this model's.
        """
        arguments = self.rho_range, self.temperature_range, self._tension_min_density, self.constants
        return Multiphase(name or self.name, branches, *arguments, self.units.name)


class Helmholtz(Multiphase):
    """A model from a user-defined free energy, with the Maxwell construction of any van der Waals loop.

    Args:
        function: Specific Helmholtz energy `A(rho, T)` in `units`, point-wise on flat float64 tensors.
        rho: (low, high) density range, in `units`.
        temperature: (low, high) temperature range, in `units`.
        name: Name of the material. The default is the name of `function`.
        units: "sesame", "si", "cgs" or "reduced".

    Raises:
        EosError: If a range or `units` is invalid, or `function` does not return finite, differentiable
            float64 values.
    """

    def __init__(
        self,
        function: Branch,
        rho: tuple[float, float],
        temperature: tuple[float, float],
        name: str | None = None,
        units: str = "sesame",
    ) -> None:
        def evaluate_branch(rho: Tensor, temperature: Tensor) -> Tensor:
            rho, temperature = torch.broadcast_tensors(rho, temperature)
            return function(rho.reshape(-1), temperature.reshape(-1)).reshape(rho.shape)

        name = name or getattr(function, "__name__", "helmholtz").strip("<>")
        super().__init__(name, {"single": evaluate_branch}, rho, temperature, units=units)
        self._validate_branch(evaluate_branch)

    def _validate_branch(self, branch: Branch) -> None:
        rho, temperature = (
            to_float64_tensor(np.geomspace(*bounds, 9)[1:-1])
            for bounds in (self.rho_range, self.temperature_range)
        )
        try:
            energy = branch(rho[:, None], temperature.requires_grad_())
        except (RuntimeError, TypeError, AttributeError, ValueError) as error:
            raise EosError(
                f"{self.name}(rho, T) must map float64 tensors to one of their shape, using torch: {error}"
            ) from error
        if energy.dtype != torch.float64 or not energy.requires_grad:
            raise EosError(
                f"{self.name}(rho, T) must return a float64 tensor that depends on T through torch."
            )
        if not energy.isfinite().all():
            i, j = (~energy.isfinite()).nonzero()[0]
            raise EosError(
                f"{self.name}(rho, T) is not finite at rho = {rho[i]:g}, T = {temperature[j]:g}. "
                "Reduce the `rho` and `temperature` ranges."
            )
