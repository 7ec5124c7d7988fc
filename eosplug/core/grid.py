"""The nodes of a table file, before any correction."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eosplug.core.state import Array


class PhaseBoundary(NamedTuple):
    """One side of a two-phase region, as 1-D arrays of equal length in SESAME units."""

    name: str  # "saturated vapour", "saturated liquid", "solidus" or "liquidus"
    rho: Array
    temperature: Array
    pressure: Array
    energy: Array


class EnergyNodes(NamedTuple):
    """The nodes of a file that is tabulated in density and energy, in SESAME units.

    `rho` is 1-D and equals `Grid.rho`. The other arrays are indexed [rho, k], and `energy` increases with k.
    """

    rho: Array
    energy: Array
    temperature: Array
    pressure: Array


@dataclass(frozen=True)
class Grid:
    """Values on a density x temperature grid, indexed [rho, T], in SESAME units.

    Both axes are positive and strictly increasing. NaN marks a value that the file lacks.
    The values may be thermodynamically inconsistent or unstable.
    """

    name: str
    format: str
    rho: Array
    temperature: Array
    pressure: Array
    energy: Array
    entropy: Array | None = None  # the file's own, or (U - A) / T
    phase: NDArray[np.uint8] | None = None  # indexes `phases`
    phases: tuple[str, ...] = ()
    # Any of atomic_number, molar_mass (g/mol) and reference_density that the file gives.
    # The first two are per formula unit in Stewart's files, and means per atom in the others.
    constants: dict[str, float] = field(default_factory=dict)
    messages: tuple[str, ...] = ()  # what the reader logged about skipped lines and unused columns
    sound_speed: Array | None = None  # the file's own, in km/s; NaN for a placeholder
    boundaries: tuple[PhaseBoundary, ...] = ()
    energy_nodes: EnergyNodes | None = None  # if present, `pressure` and `energy` are resampled from them
    log_interpolation: bool = False  # whether the format's host code interpolates in logarithms
