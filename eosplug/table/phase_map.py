"""Phase labels for tables whose regions do not give them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from eosplug.core.state import Array


@dataclass(frozen=True)
class PhaseMap:
    """Phase labels on a density x temperature grid, in SESAME units."""

    names: tuple[str, ...]
    rho: Array
    temperature: Array
    labels: NDArray[np.uint8]

    @staticmethod
    def for_single_phase(name: str = "single") -> "PhaseMap":
        return PhaseMap.without_grid((name,))

    @staticmethod
    def without_grid(names: tuple[str, ...]) -> "PhaseMap":
        """The names alone, for a table whose regions give each state's phase."""
        return PhaseMap(names, np.ones(1), np.ones(1), np.zeros((1, 1), np.uint8))

    def get_labels(self, rho: Array, temperature: Array) -> NDArray[np.uint8]:
        """Return the label of the grid node nearest to each (`rho`, `temperature`)."""
        rho_midpoints, temperature_midpoints = self._midpoints
        return self.labels[rho_midpoints.searchsorted(rho), temperature_midpoints.searchsorted(temperature)]

    @cached_property
    def _midpoints(self) -> list[Array]:
        return [np.sqrt(nodes[1:] * nodes[:-1]) for nodes in (self.rho, self.temperature)]
