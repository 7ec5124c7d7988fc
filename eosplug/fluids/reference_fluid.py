"""The equilibrium of a fluid whose free energy has false loops inside its dome."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.models import Multiphase, register_type
from eosplug.models.derivatives import Branch
from eosplug.models.equilibrium.model import EDGE_MARGIN, VACUUM_DENSITY
from eosplug.models.equilibrium.phase_diagram import TemperatureInterval, scan_single_dome
from eosplug.models.equilibrium.tangents import build_search_grid
from eosplug.models.equilibrium.tie_lines import DensityRegion

_ISOTHERM_COUNT = 48  # from which the tie lines are refined
_NEAREST_ISOTHERM = 1e-3  # in ln T, below the critical point
_HOT_MARGIN = 1.4  # a factor in T
_LIQUID_DENSITY_RATIO = 4.5  # to the critical density: above that of any saturated liquid
_ROUND_OFF = 1e-9  # a relative fall in P between two nodes that is no instability


@register_type("reference-fluid")
class ReferenceFluid(Multiphase):
    """A fluid with one dome, which ends at a known critical point.

    A multiparameter equation is arbitrary between its outermost spinodals, where it can fall far below the
    true tie line. Only the vapour and the liquid outside them take part in the equilibrium.

    Args:
        name: Name of the material.
        branch: Specific Helmholtz energy `A(rho, T)` in SESAME units, which broadcasts its arguments.
        rho: (low, high) density range, in g/cm^3.
        temperature: (low, high) temperature range, in K.
        critical: The density and the temperature of the critical point of `branch`.
        cavitation_density: Density at and above which the liquid carries tension, in g/cm^3.
        constants: Material constants, such as `molar_mass` in g/mol.
        is_singular: Whether cv diverges at the critical point.
        table_tolerance: The default `tolerance` of its table, if not that of `eosplug.tabulate`.

    Raises:
        EosError: If a range is invalid.
    """

    has_false_loops = True

    def __init__(
        self,
        name: str,
        branch: Branch,
        rho: tuple[float, float],
        temperature: tuple[float, float],
        critical: tuple[float, float],
        cavitation_density: float | None = None,
        constants: dict[str, float] | None = None,
        is_singular: bool = False,
        table_tolerance: float | None = None,
    ) -> None:
        super().__init__(name, {"fluid": branch}, rho, temperature, cavitation_density, constants)
        self._critical = critical
        self.has_singular_critical_point = is_singular
        self.table_tolerance = table_tolerance

    def arguments(self) -> dict[str, Any]:
        """Return the constructor arguments, which a model file stores."""
        shared = {
            key: value for key, value in super().arguments().items() if key not in ("branches", "units")
        }
        return shared | {
            "branch": self._fluid_branch,
            "critical": self._critical,
            "is_singular": self.has_singular_critical_point,
            "table_tolerance": self.table_tolerance,
        }

    @cached_property
    def density_regions(self) -> list[DensityRegion]:
        """The phase diagram: below the cavitation density, if there is one, and above it."""
        rho_critical, t_critical = self._critical
        t_min = self.temperature_range[0] / EDGE_MARGIN
        t_max = _HOT_MARGIN * max(self.temperature_range[1], t_critical)
        rho_max = _LIQUID_DENSITY_RATIO * rho_critical
        grid = build_search_grid(VACUUM_DENSITY, rho_max)
        intervals = scan_single_dome(
            self._evaluate_outside_spinodals,
            grid,
            (np.log(rho_critical), t_critical),
            (t_min, t_max),
            _NEAREST_ISOTHERM,
            _ISOTHERM_COUNT,
        )
        for isotherm in intervals[0].isotherms if intervals[0].critical else ():
            if isotherm.topology != (0, ((0, 0), (False, False))):
                raise EosError(
                    f"The free energy of {self.name} has no liquid and vapour in coexistence at "
                    f"T = {isotherm.temperature:.5g} K, and a table needs them down to t_min / "
                    f"{EDGE_MARGIN}. Increase t_min from {self.temperature_range[0]:g} K."
                )
        regions = [DensityRegion(grid, intervals)]
        if self.cavitation_density is not None:
            regions.append(DensityRegion(grid, [TemperatureInterval.for_single_phase(t_min, t_max)]))
        return regions

    def _evaluate_outside_spinodals(self, rho: Tensor, temperature: Tensor) -> Tensor:
        """The branch as [T, rho] on ascending `rho`, and infinity except on its vapour and its liquid.

        The vapour is the first run of rising pressure, and the liquid the last that reaches P > 0.
        """
        energy = self._fluid_branch(rho, temperature).numpy()
        volume = 1 / rho.numpy()
        for isotherm in energy:
            pressure = -np.diff(isotherm) / np.diff(volume)
            is_falling = np.diff(pressure) < -_ROUND_OFF * np.abs(pressure[1:])
            run = np.append(0, np.cumsum(is_falling))
            liquid_node = np.flatnonzero(~is_falling & (pressure[1:] > 0))[-1] + 1
            is_kept = (run == 0) | (run == run[liquid_node])
            isotherm[~np.append(is_kept, is_kept[-1])] = np.inf
        return torch.from_numpy(energy)
