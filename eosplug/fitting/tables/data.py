"""What a fit knows of a table: its nodes, their phases and tolerances, and a consistent interpolant."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.phases import Matter, Phase
from eosplug.core.state import Array, Mask, State
from eosplug.core.units import AMBIENT_TEMPERATURE
from eosplug.fitting.samples import StateBox
from eosplug.fitting.tables.segmentation import DOME, MIN_PHASE_NODE_COUNT, Labels, Segmentation
from eosplug.fitting.tables.tolerances import compute_tolerances, widen_tolerances
from eosplug.models.jets import to_log_coordinates
from eosplug.table.eos import Eos
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.residuals import compute_scales

TENSION_MARGIN = 0.85  # of the cavitation density, down to which `Equilibrium` evaluates a condensed phase
MIN_NODE_COUNT = 30
_HELD_OUT_FRACTION = 0.04
_BOX_MARGIN = (0.15, 0.3)  # in ln V and ln T: nodes this far outside the requested box are fitted too
_MIN_MODULUS_RATIO = 10.0  # to rho cv T, above which matter is not a gas
_CONDENSED_ROW_COUNT = 3  # beside the dome, which are fitted with it
_MAX_REFERENCE_TEMPERATURE_RATIO = 0.3  # to the top of the dome, or of the table


@dataclass(frozen=True)
class TableData:
    """The data of one fit. Arrays are indexed [rho, T], like the grid's."""

    clean: CleanGrid
    segmentation: Segmentation
    reference: Eos  # the imported table, which gives the free energy that P and e imply
    box: StateBox
    is_held_out: Mask

    @classmethod
    def select_nodes(
        cls,
        clean: CleanGrid,
        segmentation: Segmentation,
        reference: Eos,
        box: StateBox,
        rng: np.random.Generator,
    ) -> "TableData":
        """Hold out a random part of the valid nodes in `box`. Raises EosError if `box` has too few."""
        grid = clean.grid
        axes = (grid.rho, box.rho), (grid.temperature, box.temperature)
        is_candidate = np.outer(*((axis >= low) & (axis <= high) for axis, (low, high) in axes))
        is_candidate &= ~(clean.is_pressure_filled | clean.is_energy_filled)
        candidates = np.flatnonzero(is_candidate)
        if candidates.size < MIN_NODE_COUNT:
            raise EosError(
                f"{grid.name} has {candidates.size} valid nodes within rho={box.rho} and "
                f"temperature={box.temperature}, and a fit needs {MIN_NODE_COUNT}. Widen the range."
            )
        is_held_out = np.zeros_like(is_candidate)
        count = 1 + int(_HELD_OUT_FRACTION * candidates.size)
        is_held_out.flat[rng.choice(candidates, count, replace=False)] = True
        data = cls(clean, segmentation, reference, box, is_held_out)
        if not data.fitted_phases:
            raise EosError(
                f"{grid.name} has no phase with {MIN_PHASE_NODE_COUNT} nodes near rho={box.rho} and "
                f"temperature={box.temperature}: phases coexist there. Widen the range."
            )
        return data

    def select_phase_nodes(self, index: int) -> Mask:
        """Return the nodes to which the phase `index` is fitted."""
        is_pure = (self.labels == index) & ~self.segmentation.is_near_transition
        return is_pure & self.is_valid & self.is_in_domain

    @cached_property
    def fitted_phases(self) -> list[int]:
        """The phases that bear on the box, in the order of training: the fluid, then the largest solid."""
        temperature = self.clean.grid.temperature
        first, last = np.searchsorted(temperature, self.box.temperature)
        labels = np.where(self.is_in_domain, self.labels, DOME)[:, max(first - 1, 0) : last + 1]
        counts = [int(self.select_phase_nodes(index).sum()) for index in range(len(self.segmentation.names))]
        fluid = len(counts) - 1
        phases = [
            k
            for k, count in enumerate(counts)
            if count >= MIN_PHASE_NODE_COUNT and (k == fluid or k in labels)
        ]
        return sorted(phases, key=lambda index: (index != fluid, -counts[index]))

    @property
    def fluid_index(self) -> int:
        """The phase that continues into a gas: the fluid, or the largest solid if the box has no fluid."""
        return self.fitted_phases[0]

    @property
    def gas_constant(self) -> float:
        """An estimate of R per unit mass, from the law of Dulong and Petit."""
        return self.clean.typical_cv / 3

    @cached_property
    def x(self) -> Array:
        """(ln V, ln T) of each node."""
        return to_log_coordinates(self.clean.grid.rho[:, None], self.clean.grid.temperature)

    @cached_property
    def reference_temperature(self) -> float:
        """The ambient temperature, or a lower one for a material that boils far below it."""
        temperature = self.clean.grid.temperature
        top = temperature[self.clean.dome.condensed_start > 0].max(initial=0.0) or temperature[-1]
        return float(min(AMBIENT_TEMPERATURE, _MAX_REFERENCE_TEMPERATURE_RATIO * top))

    @cached_property
    def reference_density(self) -> float:
        """The condensed density at the coldest tie line, or else where a cold gas ceases to be ideal."""
        grid = self.clean.grid
        start = self.clean.dome.condensed_start[0]
        if start > 0:
            return float(grid.rho[start + np.argmax(grid.pressure[start:, 0] >= 0)])
        thermal = grid.rho * self.clean.typical_cv * grid.temperature[0]
        is_stiff = compute_scales(self.clean).modulus[:, 0] > _MIN_MODULUS_RATIO * thermal
        return float(grid.rho[np.argmax(is_stiff) if is_stiff.any() else -1])

    @cached_property
    def tension_density(self) -> float | None:
        """The density from which the model carries tension, which is the table's minimum if all of it may."""
        density = self.reference.cavitation_density
        corner = self.reference.state(rho=self.box.rho[0], temperature=self.box.temperature[0])
        if density is None and corner.pressure < 0 < corner.isothermal_modulus:
            density = self.reference.rho_range[0]
        return density if density and density < self.box.rho[1] else None

    @property
    def has_vapour(self) -> bool:
        """Whether the box reaches below the densities at which the model carries tension."""
        return (self.tension_density or np.inf) > self.box.rho[0]

    @cached_property
    def is_valid(self) -> Mask:
        """The nodes whose values are the file's own, and may be fitted."""
        return ~(self.clean.is_pressure_filled | self.clean.is_energy_filled | self.is_held_out)

    @cached_property
    def is_near_box(self) -> Mask:
        """The nodes in the box or its margin, which has at least two nodes along each axis."""
        masks = []
        for axis, low, high, margin in zip(
            (self.x[:, 0, 0], self.x[0, :, 1]), *self.box.corners, _BOX_MARGIN, strict=True
        ):
            ordered = np.sort(axis)
            first, last = np.clip(np.searchsorted(ordered, [low, high]) + np.array([-2, 1]), 0, axis.size - 1)
            masks.append(
                (axis >= min(low - margin, ordered[first])) & (axis <= max(high + margin, ordered[last]))
            )
        return np.outer(*masks)

    @cached_property
    def is_in_domain(self) -> Mask:
        """The nodes near the box, and all on the isotherms of its tie lines to a vapour."""
        is_in_dome = (self.segmentation.labels == DOME) & self.is_near_box
        if not (is_in_dome.any() and self.has_vapour):
            return self.is_near_box
        is_dome_isotherm = self.clean.dome.condensed_start > 0
        columns = np.flatnonzero(is_dome_isotherm & np.logical_or.accumulate(self.is_near_box.any(axis=0)))
        if columns.size == 0:
            return self.is_near_box
        is_added = np.zeros_like(is_in_dome)
        is_added[: self.clean.dome.condensed_start[columns].max() + _CONDENSED_ROW_COUNT, columns] = True
        return self.is_near_box | is_added

    @cached_property
    def labels(self) -> Labels:
        """The nodes' phases, with `DOME` at those in more tension than the model carries."""
        grid = self.clean.grid
        is_condensed = np.arange(grid.rho.size)[:, None] >= self.clean.dome.condensed_start
        limit = TENSION_MARGIN * (self.tension_density or 0.0)
        is_cavitated = is_condensed & (grid.pressure < 0) & (grid.rho[:, None] < limit)
        return np.where(is_cavitated, DOME, self.segmentation.labels)

    @cached_property
    def tolerances(self) -> Array:
        """The errors [(PV, e), rho, T] that count as one unit of residual."""
        nominal = compute_tolerances(
            self.clean, self.reference_density, self.reference_temperature, self.is_near_box
        )
        return widen_tolerances(nominal, self.clean, self.reference)

    def find_nearest_nodes(self, x: Array) -> tuple[Labels, Labels]:
        """Return the row and the column of the node that is nearest to each of `x`."""
        axes = -self.x[:, 0, 0], self.x[0, :, 1]
        rows, columns = (
            np.searchsorted((axis[1:] + axis[:-1]) / 2, values)
            for axis, values in zip(axes, (-x[:, 0], x[:, 1]), strict=True)
        )
        return rows, columns

    def evaluate_reference(self, x: Array) -> State:
        return self.reference.state(rho=np.exp(-x[:, 0]), temperature=np.exp(x[:, 1]))

    def mark_dome_states(self, state: State) -> Mask:
        """Return where `state`, from `evaluate_reference`, is a mixture with a vapour."""
        phases = map(Phase, self.reference.phases)
        is_dome = [not phase.is_pure and Matter.VAPOUR in phase.states_of_matter for phase in phases]
        return np.array(is_dome)[state.phase]
