"""Find the phases of a target, and match each to a branch of the base by where it lies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from torch import Tensor

from eosplug.core.phases import Matter, Phase, list_components
from eosplug.fitting.corrections.boundaries import DISTANCE_WEIGHTS
from eosplug.fitting.samples import StateBox
from eosplug.models import Branch, Model
from eosplug.models.jets import to_density_temperature

Labels = NDArray[np.int64]
MIXTURE = -1  # the label where condensed phases coexist
DOME = -2  # the label where a vapour coexists with another phase
_GRID_SPACING = (0.002, 0.025)  # in ln V and ln T, for the segmentation of an unlabelled target
_MAX_GRID_SHAPE = (700, 200)
_PLATEAU_MODULUS_FRACTION = 0.15  # an isothermal modulus below this fraction of rho c^2 marks coexistence
_SOFT_STEP_FRACTION = 0.7  # of the expected step in P: a smaller one has a plateau between two nodes
_MIN_DOME_WIDTH = 0.25  # in ln V: a plateau between condensed phases is narrower
_EMPTY_DISTANCE = 1e3  # from a branch that is nowhere the lowest
_MIN_RUN_LENGTH = 3  # nodes of one phase on an isotherm


class TargetPhases(NamedTuple):
    """The pure phases of a target, the fluid last. Liquid and vapour are one phase."""

    names: list[str]
    label_points: Callable[[Tensor], Labels]  # the index in `names` at points x, or MIXTURE or DOME


def read_target_phases(target: Model, region: StateBox) -> TargetPhases:
    """Return the phases by the labels of `target`."""

    def evaluate_phase(x: Tensor) -> Labels:
        with torch.no_grad():
            return target.phase_index(*map(torch.as_tensor, to_density_temperature(x).values())).numpy()

    components = list_components(target.phases)
    fluids = [name for name in components if not Phase(name).has_solid]
    if not any(Phase(name).has_melt for name in fluids):
        # No name says which phase is the liquid, so it is the one that borders on the hottest vapour.
        low, high = region.corners
        hottest_isotherm = torch.as_tensor(np.linspace(high, [low[0], high[1]], _MAX_GRID_SHAPE[0]))
        occurring = list_components(target.phases[k] for k in evaluate_phase(hottest_isotherm))
        fluids += [name for name in occurring if name not in fluids][:1]
    solids = [name for name in components if name not in fluids]

    def label_phase(phase: Phase) -> int:
        if phase.is_pure:
            return solids.index(phase.name) if phase.name in solids else len(solids)
        return DOME if Matter.VAPOUR in phase.states_of_matter else MIXTURE

    labels = np.array([label_phase(Phase(name)) for name in target.phases])
    fluid_name = min(fluids, key=lambda name: Matter.VAPOUR in Phase(name).states_of_matter)
    return TargetPhases([*solids, fluid_name], lambda x: labels[evaluate_phase(x)])


def merge_condensed_phases(phases: TargetPhases) -> TargetPhases:
    """Return one phase that covers all but the vapour dome, for a correction of the whole surface."""
    name = phases.names[0] if len(phases.names) == 1 else "single"
    return TargetPhases([name], lambda x: np.where(phases.label_points(x) == DOME, DOME, 0))


def segment_unlabelled_target(target: Model, phases: TargetPhases, condensed: StateBox) -> TargetPhases:
    """Split the one phase of `phases` at the plateaus of the isotherms in `condensed`, if there are any."""
    low, high = condensed.corners
    shape = np.minimum(2 * _MIN_RUN_LENGTH + (high - low) / _GRID_SPACING, _MAX_GRID_SHAPE).astype(int)
    log_volume, log_temperature = map(np.linspace, low, high, shape)
    state = target.state(rho=np.exp(-log_volume), temperature=np.exp(log_temperature)[:, None])
    modulus = state.isothermal_modulus
    is_pure = modulus > _PLATEAU_MODULUS_FRACTION * state.rho * state.sound_speed**2
    expected_steps = np.minimum(modulus[:, 1:], modulus[:, :-1]) * np.diff(log_volume)
    is_pure[:, 1:] &= -np.diff(state.pressure) > _SOFT_STEP_FRACTION * expected_steps
    grid = _track_runs(is_pure, int(_MIN_DOME_WIDTH / np.diff(log_volume)[0]))
    count = int(grid.max()) + 1
    if count == 0 or (is_pure.all() and count == 1):
        return phases

    def label_points(x: Tensor) -> Labels:
        """A point has a phase only if the four nodes around it agree."""
        position = ((x.numpy() - low) / (high - low) * (shape - 1)).clip(0, shape - 1.5).astype(int)
        first, *neighbours = (grid[position[:, 1] + j, position[:, 0] + i] for i in (0, 1) for j in (0, 1))
        labels = np.where(np.all(first == neighbours, axis=0) & (first >= 0), count - 1 - first, MIXTURE)
        is_expanded = x[:, 0].numpy() > high[0]
        if is_expanded.any():
            gas = target.state(equilibrium=True, **to_density_temperature(x[is_expanded]))
            is_gas = gas.isothermal_modulus > _PLATEAU_MODULUS_FRACTION * gas.rho * gas.sound_speed**2
            labels[is_expanded] = np.where(is_gas, count - 1, DOME)
        return np.where(phases.label_points(x) == DOME, DOME, labels)

    return TargetPhases([""] * count, label_points)


def _track_runs(is_pure: NDArray[np.bool_], dome_node_count: int) -> Labels:
    """Number the runs of pure nodes in `is_pure` [T, V], from the hottest and least dense.

    A run continues the run of the next hotter isotherm that it overlaps most, if that is mutual. One beyond a
    plateau of at least `dome_node_count` nodes is the vapour, and has the fluid's number, zero.
    """
    grid = np.full(is_pure.shape, MIXTURE)
    hotter = grid[-1].copy()
    count = 0
    for row, mask in zip(grid[::-1], is_pure[::-1], strict=True):
        runs = [run for (run,) in ndimage.find_objects(ndimage.label(mask)[0])][::-1]
        runs = [run for run in runs if run.stop - run.start >= _MIN_RUN_LENGTH]
        if len(runs) > 1 and runs[0].start - runs[1].stop >= dome_node_count:
            row[runs.pop(0)] = 0
        overlaps = np.array([np.bincount(hotter[run] + 1, minlength=count + 2)[1:] for run in runs])
        for index, run in enumerate(runs):
            parent = overlaps[index].argmax()
            is_continuation = overlaps[index, parent] > 0 and overlaps[:, parent].argmax() == index
            row[run] = parent if is_continuation else count
            count += not is_continuation
        hotter = row
    return grid


def match_branches(
    branches: Sequence[Branch], x: Tensor, labels: Labels, phase_indices: Sequence[int], has_fluid: bool
) -> list[int]:
    """Return the index of the branch that lies nearest to each phase, with no repeat while others remain.

    Args:
        branches: The branches of the base, the fluid last.
        x: Points that cover the range.
        labels: The target's phase at `x`.
        phase_indices: The labels to match.
        has_fluid: Whether the last of them is known to be a fluid, which then gets the last branch.
    """
    with torch.no_grad():
        energies = torch.stack([branch((-x[:, 0]).exp(), x[:, 1].exp()) for branch in branches])
    lowest = np.where(labels == DOME, DOME, energies.nan_to_num(np.inf).argmin(0).numpy())
    points = x.numpy() * DISTANCE_WEIGHTS
    distances = np.array(
        [
            [
                _compute_mean_distance(points[labels == phase], points[lowest == k])
                for k in range(len(branches))
            ]
            for phase in phase_indices
        ]
    )
    solid_distances = distances[:-1, : max(1, len(branches) - 1)] if has_fluid else distances
    matches = solid_distances.argmin(1)
    rows, columns = linear_sum_assignment(solid_distances)
    matches[rows] = columns
    return matches.tolist() + [len(branches) - 1] * has_fluid


def _compute_mean_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the symmetric mean distance to the nearest point of the other cloud, or a large one if empty."""
    if not (len(first) and len(second)):
        return _EMPTY_DISTANCE
    return float(cKDTree(first).query(second)[0].mean() + cKDTree(second).query(first)[0].mean())
