"""Supervised matching of phase boundaries, for a base and a target that both have phase labels."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from eosplug.core.phases import Phase
from eosplug.core.state import Array
from eosplug.fitting.corrections.maps import JetFunction
from eosplug.fitting.corrections.objective import JacobianBlock
from eosplug.fitting.henon import Point, UntiedNet
from eosplug.fitting.samples import StateBox
from eosplug.models import Model
from eosplug.models.jets import Jet, to_density_temperature

BoundaryPoints = dict[tuple[str, str], Array]
# The weights of ln V and ln T in distances, which compensate for the aspect ratio of a phase diagram.
DISTANCE_WEIGHTS = np.array([1.0, 0.25])
_GRID_SIZE = 90  # nodes along each axis of the boundary search
_BISECTION_COUNT = 12
_NEIGHBOUR_COUNT = 4  # target points that define the local tangent of a boundary
_MAX_MATCH_DISTANCE = 0.25  # base points farther than this from the target's boundary are ignored


def find_phase_boundaries(material: Model, region: StateBox) -> BoundaryPoints:
    """Return points x on the boundary of each pure phase, keyed by (phase, adjacent phase)."""

    def evaluate_phase(x: Array) -> Array:
        with torch.no_grad():
            return material.phase_index(
                *map(torch.as_tensor, to_density_temperature(torch.as_tensor(x)).values())
            ).numpy()

    axes = np.linspace(*region.corners, _GRID_SIZE).T
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    index = np.arange(_GRID_SIZE**2).reshape(_GRID_SIZE, _GRID_SIZE)
    flat = grid.reshape(-1, 2)
    pairs = np.hstack([[lines[:-1].ravel(), lines[1:].ravel()] for lines in (index, index.T)])
    first, second = np.hstack([pairs, pairs[::-1]])
    phase = evaluate_phase(flat)
    is_pure = np.array([Phase(name).is_pure for name in material.phases])
    crossing = (phase[first] != phase[second]) & is_pure[phase[first]]
    inside = flat[first[crossing]]
    outside = flat[second[crossing]]
    inside_phase = phase[first[crossing]]
    if not len(inside_phase):
        return {}
    for _ in range(_BISECTION_COUNT):
        middle = (inside + outside) / 2
        is_inside = (evaluate_phase(middle) == inside_phase)[:, None]
        inside = np.where(is_inside, middle, inside)
        outside = np.where(is_inside, outside, middle)
    outside_phase = evaluate_phase(outside)
    names = material.phases
    boundaries = {}
    for a, b in sorted(set(zip(inside_phase, outside_phase, strict=True))):
        adjacent = Phase.from_components(name for name in Phase(names[b]).components if name != names[a]).name
        boundaries[names[a], adjacent] = inside[(inside_phase == a) & (outside_phase == b)]
    return boundaries


class BoundaryTerm:
    """Residuals: the distance from the image of each base boundary point to the target's boundary."""

    def __init__(
        self,
        net: UntiedNet,
        base: JetFunction,
        sources: BoundaryPoints,
        targets: BoundaryPoints,
        device: torch.device,
    ) -> None:
        self.net = net
        self.weight = 1.0
        self.trees = []
        matched_points = []
        for key in sources:
            if len(targets.get(key, ())) >= _NEIGHBOUR_COUNT:
                tree = cKDTree(targets[key] * DISTANCE_WEIGHTS)
                self.trees.append(tree)
                matched_points.append(
                    sources[key][tree.query(sources[key] * DISTANCE_WEIGHTS)[0] < _MAX_MATCH_DISTANCE]
                )
        self.split_indices = np.cumsum([len(points) for points in matched_points])
        x = np.concatenate([np.empty((0, 2)), *matched_points])
        self.source: Jet | None = base(torch.as_tensor(x, device=device)) if len(x) else None

    def _compute_distances(self, weights: Tensor, source: Jet) -> tuple[Tensor, Tensor]:
        """Return each image's signed distance from the local tangent of the target, and its gradient."""
        image = self.net(weights, Point(source.x, source.y, source.z)).x.nan_to_num(0.0, 0.0, 0.0)
        groups = np.split(image.cpu().numpy() * DISTANCE_WEIGHTS, self.split_indices[:-1])
        neighbours = np.concatenate(
            [
                tree.data[tree.query(group, _NEIGHBOUR_COUNT)[1]]
                for tree, group in zip(self.trees, groups, strict=True)
            ]
        )
        center = neighbours.mean(axis=1)
        normal = np.linalg.svd(neighbours - center[:, None])[2][:, -1] * self.weight
        offset = ((np.concatenate(groups) - center) * normal).sum(-1)
        return torch.as_tensor(offset).to(weights), torch.as_tensor(normal * DISTANCE_WEIGHTS).to(weights)

    def compute_residuals(self, weights: Tensor) -> Tensor:
        return weights[:0] if self.source is None else self._compute_distances(weights, self.source)[0]

    def compute_jacobian_blocks(self, weights: Tensor) -> Iterator[JacobianBlock]:
        if self.source is not None:
            offset, normal = self._compute_distances(weights, self.source)
            jacobian = self.net.sensitivity(
                weights, self.source, 0 * offset[None], 0 * normal[None], -normal[None]
            )
            yield offset, jacobian[0]
