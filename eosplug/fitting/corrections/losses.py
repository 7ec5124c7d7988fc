"""Distances between sampled manifolds (Kevrekidis et al. 2024, appendix B.3), and the Sinkhorn divergence.

Clouds are tensors whose rows are (x, y) or (x, y, z). Each loss is differentiable, and none builds
an n x n matrix for large n: neighbours come from a k-d tree.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from eosplug.core.errors import make_unknown_name_error

_SQRT_EPSILON = 1e-24  # keeps the derivative of a square root finite at zero
_ANNEALING_STEP_COUNT = 30
_TRAINING_CLUSTER_COUNT = 128  # centroids of each cloud in the "sinkhorn" loss


def compute_l2_loss(image: Tensor, target: Tensor) -> Tensor:
    """L2, eq. 27: the mean squared distance between points of the same index."""
    return ((image - target) ** 2).sum(-1).mean()


def _compute_nearest_distances(points: Tensor, cloud: Tensor, count: int) -> Tensor:
    """Return the squared distances [n, count] from each point to its nearest neighbours in `cloud`."""
    ranks = list(range(1, min(count, len(cloud)) + 1))
    _, index = cKDTree(cloud.detach().cpu().numpy()).query(points.detach().cpu().numpy(), ranks)
    return ((points[:, None] - cloud[torch.as_tensor(index, device=cloud.device)]) ** 2).sum(-1)


def compute_hausdorff_loss(image: Tensor, target: Tensor) -> Tensor:
    """LH, eq. 28: the largest squared distance from a point of either cloud to the other cloud."""
    return torch.maximum(
        _compute_nearest_distances(image, target, 1).max(), _compute_nearest_distances(target, image, 1).max()
    )


def compute_soft_hausdorff_loss(
    image: Tensor, target: Tensor, sharpness: float = 100.0, neighbour_count: int = 32
) -> Tensor:
    """L*H, eq. 29: the soft minimum of each image point's distances to the target.

    It is a mean where the paper has a sum, so that its size does not depend on n. Points beyond the
    nearest `neighbour_count`, whose weights fall as exp(-sharpness * distance), are left out.
    """
    distance = torch.sqrt(_compute_nearest_distances(image, target, neighbour_count) + _SQRT_EPSILON)
    return (distance * torch.softmax(-sharpness * distance, dim=-1)).sum(-1).mean()


def compute_anchored_hausdorff_loss(
    image: Tensor, target: Tensor, source: Tensor, weight: float = 0.1, sharpness: float = 100.0
) -> Tensor:
    """L*Hx, eq. 30: L*H plus `weight` times the mean squared change in x from `source` to `image`."""
    dimension = image.shape[1] // 2
    return compute_soft_hausdorff_loss(image, target, sharpness) + weight * compute_l2_loss(
        image[:, :dimension], source[:, :dimension]
    )


def compute_sinkhorn_divergence(
    image: Tensor, target: Tensor, blur: float = 0.05, cluster_count: int = 512
) -> Tensor:
    """The debiased Sinkhorn divergence for the cost |p - q|^2, with the regularization blur^2.

    It is zero for equal clouds, and the squared distance for a translation. A cloud of more than
    `cluster_count` points is first merged into about that many weighted centroids, which sets the resolution.
    """
    first = _compute_centroids(image, cluster_count)
    second = _compute_centroids(target, cluster_count)
    self_cost = _compute_transport_cost(first, first, blur) + _compute_transport_cost(second, second, blur)
    return _compute_transport_cost(first, second, blur) - self_cost / 2


def _compute_centroids(cloud: Tensor, cluster_count: int) -> tuple[Tensor, Tensor]:
    """Return the means and the masses of the leaves of a balanced k-d tree."""
    nodes = [cKDTree(cloud.detach().cpu().numpy(), leafsize=math.ceil(len(cloud) / cluster_count)).tree]
    leaf_index = np.empty(len(cloud), dtype=np.int64)
    leaf_count = 0
    while nodes:
        node = nodes.pop()
        if node.lesser is None:
            leaf_index[node.indices] = leaf_count
            leaf_count = leaf_count + 1
        else:
            nodes += [node.lesser, node.greater]
    index = torch.as_tensor(leaf_index, device=cloud.device)
    counts = torch.bincount(index).to(cloud)
    sums = cloud.new_zeros(leaf_count, cloud.shape[1]).index_add(0, index, cloud)
    return sums / counts[:, None], counts / len(cloud)


def _compute_transport_cost(
    first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor], blur: float
) -> Tensor:
    """Return the entropic transport cost, by symmetric Sinkhorn updates with epsilon annealing."""
    p, a = first
    q, b = second
    cost = ((p[:, None] - q) ** 2).sum(-1)

    def update_potentials(f: Tensor, g: Tensor, epsilon: float, cost: Tensor) -> tuple[Tensor, Tensor]:
        return (
            -epsilon * torch.logsumexp(b.log() + (g - cost) / epsilon, dim=1),
            -epsilon * torch.logsumexp(a.log() + (f - cost.T) / epsilon, dim=1),
        )

    f = torch.zeros_like(a)
    g = torch.zeros_like(b)
    detached_cost = cost.detach()
    for epsilon in np.geomspace(max(float(detached_cost.max()), blur**2), blur**2, _ANNEALING_STEP_COUNT):
        new_f, new_g = update_potentials(f, g, epsilon, detached_cost)
        f = (f + new_f) / 2
        g = (g + new_g) / 2
    # The potentials are stationary, so the last update alone carries the gradient: half on each side.
    f, g = update_potentials(f, g, blur**2, (cost + detached_cost) / 2)
    return a @ f + b @ g


Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
LOSSES: dict[str, Loss] = {
    "l2": lambda image, target, source: compute_l2_loss(image, target),
    "lh": lambda image, target, source: compute_hausdorff_loss(image, target),
    "lh*": lambda image, target, source: compute_soft_hausdorff_loss(image, target),
    "lhx*": compute_anchored_hausdorff_loss,
    "sinkhorn": lambda image, target, source: compute_sinkhorn_divergence(
        image, target, cluster_count=_TRAINING_CLUSTER_COUNT
    ),
}


def get_loss(name: str) -> Loss:
    """Return the loss function of (image, target, source) for `name`, a key of `LOSSES`."""
    if name.lower() not in LOSSES:
        raise make_unknown_name_error("loss", name, LOSSES)
    return LOSSES[name.lower()]
