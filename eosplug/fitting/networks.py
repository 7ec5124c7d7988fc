"""Scalar potentials with closed-form derivatives, both in their inputs and in their weights.

A potential stores only its architecture. Its weights are passed as one flat vector.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor

from eosplug.models import register_type
from eosplug.models.torch_compat import is_tracing

MAX_TANH_CURVATURE = 4 / (3 * math.sqrt(3))  # the maximum of |tanh''|
_GAIN_MEAN = 5.5  # `initialize_at_residuals` scales first-layer weights by this, plus or minus the half-width
_GAIN_HALF_WIDTH = 5.0
_MIN_SAMPLING_WEIGHT = 1e-12  # keeps the multinomial valid if all residuals are zero


class Potential(Protocol):
    """A scalar function V(x) of points x [n, d]."""

    @property
    def size(self) -> int:
        """The number of weights."""

    def initial(self, generator: torch.Generator) -> Tensor:
        """Return random weights at which V is zero."""

    def compute_derivatives(self, weights: Tensor, x: Tensor, order: int) -> list[Tensor]:
        """Return V [n], its gradient [n, d] and its Hessian [n, d, d], up to `order`."""


def _compute_tanh(z: Tensor) -> Tensor:
    if is_tracing():
        return torch.tanh(z)  # one node of an ONNX graph
    return 2 * torch.sigmoid(2 * z) - 1  # four times as fast as torch.tanh in float64


def draw_uniform(count: int, bound: float, generator: torch.Generator) -> Tensor:
    """Return `count` uniform random numbers between -`bound` and `bound`."""
    return bound * (2 * torch.rand(count, generator=generator, dtype=torch.float64) - 1)


@register_type("mlp")
@dataclass(frozen=True)
class Mlp:
    """A multilayer perceptron: tanh layers of the widths in `hidden`, then a linear scalar output."""

    hidden: tuple[int, ...]
    inputs: int = 2

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's (outputs, inputs + 1): the bias is the last column."""
        return [
            (output_count, input_count + 1)
            for input_count, output_count in pairwise((self.inputs, *self.hidden, 1))
        ]

    @property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    def initial(self, generator: torch.Generator) -> Tensor:
        *hidden, (_, last) = self.shapes
        layers = [draw_uniform(rows * columns, math.sqrt(4 / columns), generator) for rows, columns in hidden]
        return torch.cat([*layers, torch.zeros(last, dtype=torch.float64)])

    def initialize_like_torch(self, generator: torch.Generator) -> Tensor:
        """Return weights from the default distribution of `torch.nn.Linear`."""
        return torch.cat([draw_uniform(n * m, (m - 1) ** -0.5, generator) for n, m in self.shapes])

    def _run_forward_pass(self, weights: Tensor, x: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """Return each layer's matrix, each layer's input, and the output."""
        chunks = weights.split([rows * columns for rows, columns in self.shapes])
        layers = [chunk.view(shape) for chunk, shape in zip(chunks, self.shapes, strict=True)]
        inputs = [x]
        for layer in layers[:-1]:
            inputs.append(_compute_tanh(torch.addmm(layer[:, -1], inputs[-1], layer[:, :-1].T)))
        return [layer[:, :-1] for layer in layers], inputs, inputs[-1] @ layers[-1][0, :-1] + weights[-1]

    def compute_derivatives(self, weights: Tensor, x: Tensor, order: int) -> list[Tensor]:
        matrices, inputs, value = self._run_forward_pass(weights, x)
        if order == 0:
            return [value]
        tanh_derivatives = [1 - h * h for h in inputs[1:]]
        gradient = matrices[-1]
        adjoints: list[Tensor] = []
        for matrix, tanh_derivative in zip(matrices[-2::-1], tanh_derivatives[::-1], strict=True):
            adjoints.insert(0, gradient * tanh_derivative)
            gradient = adjoints[0] @ matrix
        if order == 1:
            return [value, gradient]
        # The Hessian is the sum over neurons of adjoint * tanh''/tanh' * grad(z) grad(z)'.
        tangent = matrices[0].T[:, None]
        hessian = x.new_zeros(len(x), self.inputs, self.inputs)
        for k, adjoint in enumerate(adjoints):
            tangent = (tangent * tanh_derivatives[k - 1]) @ matrices[k].T if k else tangent
            weighted_tangent = tangent * (-2 * inputs[k + 1] * adjoint)
            hessian = hessian + (weighted_tangent[:, None] * tangent).sum(-1).permute(2, 0, 1)
        return [value, gradient, hessian]

    def sensitivity(self, weights: Tensor, x: Tensor, a: Tensor, b: Tensor) -> Tensor:
        """Return d(a V + b . grad V)/d(weights) [rows, n, size], for a [rows, n] and b [rows, n, d]."""
        matrices, inputs, _ = self._run_forward_pass(weights, x)
        tanh_derivatives = [1 - h * h for h in inputs]
        tangents = [b]
        for matrix, tanh_derivative in zip(matrices[:-1], tanh_derivatives[1:], strict=True):
            tangents.append((tangents[-1] @ matrix.T) * tanh_derivative)
        result = x.new_empty(*a.shape, self.size)
        blocks = result.split([rows * columns for rows, columns in self.shapes], dim=-1)
        value_adjoint = a[..., None]
        tangent_adjoint = torch.ones_like(x[:, :1])
        for k in reversed(range(len(matrices))):
            block = blocks[k].unflatten(-1, self.shapes[k])
            torch.mul(value_adjoint[..., None], inputs[k][:, None], out=block[..., :-1])
            block[..., :-1].addcmul_(tangent_adjoint[..., None], tangents[k][:, :, None])
            block[..., -1] = value_adjoint
            if k:
                tangent_adjoint = tangent_adjoint @ matrices[k]
                value_adjoint = (value_adjoint @ matrices[k]) * tanh_derivatives[
                    k
                ] - 2 * tangent_adjoint * inputs[k] * tangents[k]
                tangent_adjoint = tangent_adjoint * tanh_derivatives[k]
        return result


@register_type("multiscale")
@dataclass(frozen=True)
class Multiscale:
    """V(x) = E(x) N(asinh((x - center) / width)), with the envelope E = sum(amplitudes exp(powers . x)).

    The inputs and the output of the network N are of order one, however many decades x and V span.
    """

    network: Mlp
    center: Tensor
    width: Tensor
    amplitudes: Tensor
    powers: Tensor

    @property
    def size(self) -> int:
        return self.network.size

    def initial(self, generator: torch.Generator) -> Tensor:
        return self.network.initial(generator).to(self.center.device)

    def initialize_at_residuals(self, x: Tensor, residuals: Tensor, generator: torch.Generator) -> Tensor:
        """As `initial`, with first-layer neurons of random gain centred on `x` drawn by `residuals`."""
        weights = self.network.initial(generator)
        rows, columns = self.network.shapes[0]
        layer = weights[: rows * columns].view(rows, columns)
        center_indices = torch.multinomial(
            residuals.cpu() + _MIN_SAMPLING_WEIGHT, rows, replacement=True, generator=generator
        )
        layer[:, :-1] *= _GAIN_MEAN + draw_uniform(rows, _GAIN_HALF_WIDTH, generator)[:, None]
        layer[:, -1] = -(layer[:, :-1] * self._transform_inputs(x)[0].cpu()[center_indices]).sum(1)
        return weights.to(x)

    def negate_input_weights(self, weights: Tensor) -> Tensor:
        """Return the weights for which N(u) equals N(-u) with `weights`."""
        rows, columns = self.network.shapes[0]
        flipped = weights.clone()
        flipped[: rows * columns].view(rows, columns)[:, :-1] *= -1
        return flipped

    def to(self, device: torch.device | str) -> "Multiscale":
        """Return a copy whose tensors are on `device`."""
        return Multiscale(
            self.network, *(x.to(device) for x in (self.center, self.width, self.amplitudes, self.powers))
        )

    def cpu(self) -> "Multiscale":
        """Return a copy whose tensors are in host memory."""
        return self.to("cpu")

    def _transform_inputs(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the inputs of N, their derivatives in `x`, and the terms of the envelope."""
        scaled = (x - self.center) / self.width
        root = torch.sqrt(1 + scaled * scaled)
        terms = self.amplitudes * torch.exp(x @ self.powers.T)
        return torch.log(scaled + root), 1 / (root * self.width), terms

    def compute_derivatives(self, weights: Tensor, x: Tensor, order: int) -> list[Tensor]:
        u, du_dx, terms = self._transform_inputs(x)
        n, *network_derivatives = self.network.compute_derivatives(weights, u, order)
        envelope = terms.sum(-1)
        derivatives = [envelope * n]
        if order >= 1:
            envelope_gradient = terms @ self.powers
            n_x = network_derivatives[0] * du_dx
            derivatives.append(envelope[:, None] * n_x + n[:, None] * envelope_gradient)
        if order >= 2:
            n_xx = network_derivatives[1] * compute_outer_product(du_dx, du_dx) - torch.diag_embed(
                n_x * du_dx**2 * (x - self.center)
            )
            envelope_term = torch.tensordot(
                terms * n[:, None], compute_outer_product(self.powers, self.powers), 1
            )
            derivatives.append(
                envelope[:, None, None] * n_xx
                + compute_outer_product(envelope_gradient, n_x)
                + compute_outer_product(n_x, envelope_gradient)
                + envelope_term
            )
        return derivatives

    def sensitivity(self, weights: Tensor, x: Tensor, a: Tensor, b: Tensor) -> Tensor:
        """As `Mlp.sensitivity`."""
        u, du_dx, terms = self._transform_inputs(x)
        envelope = terms.sum(-1)
        a = a * envelope + (b * (terms @ self.powers)).sum(-1)
        return self.network.sensitivity(weights, u, a, b * (du_dx * envelope[:, None]))


def compute_outer_product(left: Tensor, right: Tensor) -> Tensor:
    """Return the outer product of each pair of rows."""
    return left[..., :, None] * right[..., None, :]


@register_type("bi-lipschitz")
@dataclass(frozen=True)
class BiLipschitz:
    """V(x) = c . tanh(U S W' x + b), with |S| <= sigma_max and |c| <= c_max (Kevrekidis et al., eq. 35).

    U and W are products of Householder reflections, so they are orthogonal for any weights.
    """

    width: int
    inputs: int = 2
    sigma_max: float = 2.0
    c_max: float = 0.5

    @property
    def _sizes(self) -> list[int]:
        rank = min(self.width, self.inputs)
        return [rank * self.width, rank * self.inputs, rank, self.width, self.width]

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def lipschitz(self) -> float:
        """The Lipschitz bound of one Henon map and its inverse (eq. 45); a layer's is its fourth power."""
        return 1 + MAX_TANH_CURVATURE * self.sigma_max**2 * self.c_max

    def initial(self, generator: torch.Generator) -> Tensor:
        weights = draw_uniform(self.size, 1.0, generator)
        weights[-self.width :] = 0.0
        return weights

    def compute_derivatives(self, weights: Tensor, x: Tensor, order: int) -> list[Tensor]:
        left, right, singular_values, bias, c = weights.split(self._sizes)
        u = _build_orthonormal_columns(left.view(-1, self.width))
        w = _build_orthonormal_columns(right.view(-1, self.inputs))
        layer = torch.column_stack([u * (self.sigma_max * torch.tanh(singular_values)) @ w.T, bias])
        mlp_weights = torch.cat([layer.flatten(), self.c_max * torch.tanh(c), c.new_zeros(1)])
        return Mlp((self.width,), self.inputs).compute_derivatives(mlp_weights, x, order)


def _build_orthonormal_columns(normals: Tensor) -> Tensor:
    """Return the first r columns of the product of the Householder reflections in `normals` [r, d]."""
    columns = torch.eye(*normals.T.shape, dtype=normals.dtype, device=normals.device)
    for normal in normals:
        columns = columns - torch.outer(normal, normal @ columns) * (2 / (normal @ normal))
    return columns
