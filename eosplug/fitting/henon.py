"""Henon maps, layers and networks, with their contact extension (Kevrekidis et al. 2024, appendix B).

Each preserves the contact form dz - y . dx, and so the symplectic form dx ^ dy, for any weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from eosplug.fitting.networks import Mlp, Multiscale, Potential, draw_uniform
from eosplug.models import register_type
from eosplug.models.jets import Jet, invert_matrix, multiply_matrix_vector


class Point(NamedTuple):
    """Positions x [n, d], their conjugates y [n, d], and the potential z [n]."""

    x: Tensor
    y: Tensor
    z: Tensor


class HenonMap(NamedTuple):
    """The map (x, y, z) -> (y + shift, grad V(y) - x, z - x . y + V(y) - offset): eqs. 18 and 22.

    Attributes:
        potential: The architecture of V.
        weights: The flat weight vector of V, of length `potential.size`.
        shift: The translation of x, a scalar or [d].
        offset: The constant subtracted from z.
    """

    potential: Potential
    weights: Tensor
    shift: Tensor | float = 0.0
    offset: Tensor | float = 0.0

    def __call__(self, point: Point) -> Point:
        return self.apply_with_derivatives(point, order=1)[0]

    def apply_with_derivatives(self, point: Point, order: int) -> tuple[Point, list[Tensor]]:
        """Apply the map, and keep the derivatives of V.

        Args:
            point: The points to map.
            order: The highest derivative of V to evaluate, 1 or 2.

        Returns:
            The image of `point`, and V [n], its gradient [n, d] and its Hessian [n, d, d] at `point.y`.
        """
        x, y, z = point
        v = self.potential.compute_derivatives(self.weights, y, order)
        return Point(y + self.shift, v[1] - x, z - (x * y).sum(-1) + v[0] - self.offset), v

    def apply_inverse(self, point: Point) -> Point:
        """Return the preimage of `point` (eq. 21)."""
        y = point.x - self.shift
        value, gradient = self.potential.compute_derivatives(self.weights, y, 1)
        x = gradient - point.y
        return Point(x, y, point.z + (x * y).sum(-1) - value + self.offset)


@register_type("henon-net")
@dataclass(frozen=True)
class HenonNet:
    """Henon layers, each the fourth power of one map (eqs. 19 and 20).

    Call it as `net(weights, point)`. The weights are one flat vector, which the network does not store.

    Attributes:
        potentials: The architecture of each layer's potential.
        dimension: The number of components d of x, and of y.
    """

    potentials: tuple[Potential, ...]
    dimension: int = 2

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(potential.size + self.dimension for potential in self.potentials)

    def initial(self, generator: torch.Generator) -> Tensor:
        # To first order a layer depends only on the even part of V about a centre that the shift sets.
        """Return random weights from `generator` at which the network is the identity."""
        layers = [
            (v.initial(generator), draw_uniform(self.dimension, 2.0, generator)) for v in self.potentials
        ]
        return torch.cat([chunk for layer in layers for chunk in layer])

    def iterate_maps(self, weights: Tensor) -> Iterator[HenonMap]:
        """Yield the Henon maps for `weights`, in order of application."""
        chunks = weights.split([size for v in self.potentials for size in (v.size, self.dimension)])
        for potential, layer_weights, shift in zip(self.potentials, chunks[::2], chunks[1::2], strict=True):
            # Without the offset, a constant V would add 4 V + |shift|^2 to z at unchanged x and y.
            offset = potential.compute_derivatives(layer_weights, 0 * shift[None], 0)[0] + shift @ shift / 4
            yield from 4 * [HenonMap(potential, layer_weights, shift, offset)]

    def __call__(self, weights: Tensor, point: Point) -> Point:
        for henon_map in self.iterate_maps(weights):
            point = henon_map(point)
        return point

    def apply_inverse(self, weights: Tensor, point: Point) -> Point:
        """Return the preimage of `point` under the network with `weights`."""
        for henon_map in reversed(list(self.iterate_maps(weights))):
            point = henon_map.apply_inverse(point)
        return point

    def pull_back(self, weights: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Return the x of the preimage of (`x`, `y`), and the amount that the network adds to its z."""
        preimage = self.apply_inverse(weights, Point(x, y, torch.zeros_like(x[:, 0])))
        return preimage.x, -preimage.z

    def push_forward(self, weights: Tensor, jet: Jet) -> tuple[Jet, Tensor]:
        """Push the graph of a free energy forward through the network.

        Args:
            weights: The flat weight vector, of length `size`.
            jet: The free energy with its gradient and Hessian at n points.

        Returns:
            The jet of the image, and the Jacobian dx'/dx [n, 2, 2] along the graph.
        """
        point = Point(jet.x, jet.y, jet.z)
        dx = torch.eye(2).to(jet.x)[:, None]
        dy = jet.hessian.transpose(0, 1)  # [direction, n, component]
        for henon_map in self.iterate_maps(weights):
            point, (_, _, potential_hessian) = henon_map.apply_with_derivatives(point, order=2)
            dx, dy = dy, multiply_matrix_vector(potential_hessian, dy) - dx
        jacobian = dx.permute(1, 2, 0)
        hessian = multiply_matrix_vector(
            dy.permute(1, 2, 0), invert_matrix(jacobian).permute(2, 0, 1)
        ).transpose(0, 1)
        return Jet(point.x, point.z, point.y, hessian), jacobian


@register_type("untied-henon-net")
@dataclass(frozen=True)
class UntiedNet(HenonNet):
    """Henon maps with independent potentials and no shift, four to a layer.

    The potentials' arguments are y, -x, -y and x in turn, so each can be scaled for its argument.
    """

    potentials: tuple[Multiscale | Mlp, ...]

    @property
    def size(self) -> int:
        return sum(potential.size for potential in self.potentials)

    def initial(self, generator: torch.Generator) -> Tensor:
        return torch.cat([potential.initial(generator) for potential in self.potentials])

    def iterate_maps(self, weights: Tensor) -> Iterator[HenonMap]:
        return map(HenonMap, self.potentials, weights.split([v.size for v in self.potentials]))

    def sensitivity(self, weights: Tensor, jet: Jet, a: Tensor, dx: Tensor, dy: Tensor) -> Tensor:
        """Return d(a h + dh)/d(weights) at the image of `jet`, with dh taken along (dx, dy).

        A change of weights moves the image along the flow of the Hamiltonian h, the sum of the changes in
        each map's V. At fixed x', z' gains h and y' its gradient along the graph; x' moves by -dh/dy'.

        Args:
            weights: The flat weight vector, of length `size`.
            jet: The source graph at n points.
            a: The coefficients of h, [rows, n].
            dx: The x components of the directions, [rows, n, 2].
            dy: The y components of the directions, [rows, n, 2].

        Returns:
            The derivatives, [rows, n, size].
        """
        point = Point(jet.x, jet.y, jet.z)
        forward_trace = []
        for henon_map in self.iterate_maps(weights):
            point, (_, _, potential_hessian) = henon_map.apply_with_derivatives(point, order=2)
            forward_trace.append((henon_map, point.x, potential_hessian))
        blocks = []
        for potential, (henon_map, argument, potential_hessian) in zip(
            self.potentials[::-1], forward_trace[::-1], strict=True
        ):
            blocks.append(potential.sensitivity(henon_map.weights, argument, a, dx))
            dx, dy = multiply_matrix_vector(potential_hessian, dx) - dy, dx
        return torch.cat(blocks[::-1], dim=-1)
