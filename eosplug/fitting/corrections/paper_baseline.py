"""The training of Kevrekidis et al. (2024): linear coordinates, Table 4's networks, and Adam.

It reproduces the paper's examples and is the baseline of `benchmarks/fitting.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from eosplug.fitting.corrections.losses import get_loss
from eosplug.fitting.corrections.maps import Additive
from eosplug.fitting.henon import HenonNet, Point
from eosplug.fitting.networks import Mlp, compute_outer_product
from eosplug.models import register_type
from eosplug.models.jets import Jet
from eosplug.optimize.levenberg_marquardt import make_progress_bar

GRAPH_NETWORK = Mlp((20, 20, 20, 20))
HENON_NETWORK = HenonNet(3 * (Mlp((20, 20)),))


@register_type("scaling")
@dataclass(frozen=True)
class Scaling:
    """An admissible scaling (appendix C.2): x = (V, T) / scale - center, y = -(P, S) scale / energy - slope.

    One `energy` divides A, P V and S T alike, and the shift in y takes a linear term from A.
    """

    scale: Tensor
    center: Tensor
    energy: Tensor
    slope: Tensor

    @classmethod
    def from_jet(cls, jet: Jet) -> "Scaling":
        """Return the scaling that centres `jet` and gives x, and the wider y, unit variance."""
        volume_temperature = jet.x.exp()
        scale = volume_temperature.std(0)
        y = jet.y / volume_temperature * scale
        energy = y.std(0).max()
        return cls(scale, volume_temperature.mean(0) / scale, energy, y.mean(0) / energy)

    def to_linear(self, jet: Jet) -> Jet:
        """Convert `jet` from logarithmic to scaled linear coordinates."""
        u = jet.x.exp() / self.scale
        x = u - self.center
        hessian = (jet.hessian - torch.diag_embed(jet.y)) / (self.energy * compute_outer_product(u, u))
        return Jet(x, jet.z / self.energy - x @ self.slope, jet.y / (self.energy * u) - self.slope, hessian)

    def to_logarithmic(self, jet: Jet) -> Jet:
        """Convert `jet` from scaled linear to logarithmic coordinates."""
        u = jet.x + self.center
        y = (jet.y + self.slope) * self.energy * u
        hessian = jet.hessian * self.energy * compute_outer_product(u, u) + torch.diag_embed(y)
        return Jet(torch.log(u * self.scale), (jet.z + jet.x @ self.slope) * self.energy, y, hessian)


@register_type("scaled")
@dataclass(frozen=True)
class ScaledCorrection:
    """A correction that acts in the linear coordinates of `scaling`."""

    inner: Additive | HenonNet
    scaling: Scaling

    def push_forward(self, weights: Tensor, jet: Jet) -> tuple[Jet, Tensor]:
        image, jacobian = self.inner.push_forward(weights, self.scaling.to_linear(jet))
        image = self.scaling.to_logarithmic(image)
        source_u, image_u = (x.exp() / self.scaling.scale for x in (jet.x, image.x))
        return image, jacobian * compute_outer_product(1 / image_u, source_u)

    def pull_back(self, weights: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        scale, center, energy, slope = vars(self.scaling).values()
        u = x.exp() / scale
        source, increment = self.inner.pull_back(weights, u - center, y / (energy * u) - slope)
        source_u = source + center
        return (source_u * scale).log(), energy * (increment + ((u - source_u) * slope).sum(-1))


Objective = Callable[[Tensor], Tensor]


def minimize_with_adam(
    objective: Objective, start: Tensor, steps: int, learning_rate: float = 3e-3, label: str | None = None
) -> Tensor:
    """Return the weights after `steps` full-batch Adam steps, with cosine decay of `learning_rate`."""
    weights = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([weights], lr=learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in make_progress_bar(steps, label):
        optimiser.zero_grad()
        objective(weights).backward()
        optimiser.step()
        schedule.step()
    return weights.detach()


def minimize_with_lbfgs(objective: Objective, start: Tensor, steps: int) -> Tensor:
    """Return the weights after at most `steps` evaluations of `objective` by L-BFGS."""
    weights = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([weights], max_iter=steps, max_eval=steps, line_search_fn="strong_wolfe")

    def evaluate_loss() -> Tensor:
        optimiser.zero_grad()
        loss = objective(weights)
        loss.backward()
        return loss

    optimiser.step(evaluate_loss)
    return weights.detach()


def make_graph_objective(network: Mlp, source: Jet, target: Jet) -> Objective:
    """Return the objective of eq. 10, for samples of the base and the target at the same x."""
    y_difference = target.y - source.y
    return lambda weights: (
        ((network.compute_derivatives(weights, source.x, 1)[1] - y_difference) ** 2).sum(-1).mean()
    )


def make_manifold_objective(
    net: HenonNet, source: Point, target: Point, loss: str, contact: bool = False
) -> Objective:
    """Return `loss` between the image of `source` and `target`, including z if `contact`."""
    distance = get_loss(loss)

    def stack_coordinates(point: Point) -> Tensor:
        return torch.column_stack(point if contact else point[:2])

    def compute_loss(weights: Tensor) -> Tensor:
        return distance(
            stack_coordinates(net(weights, source)), stack_coordinates(target), stack_coordinates(source)
        )

    return compute_loss
