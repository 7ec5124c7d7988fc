"""A base model under a trained correction: thermodynamically consistent, but not yet convexified."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.interpolate import CubicHermiteSpline
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.core.protocols import Parametrized
from eosplug.core.state import Array
from eosplug.fitting.corrections.maps import Additive, Correction, Preimage, solve_preimage
from eosplug.fitting.samples import StateBox, find_common_box
from eosplug.models import Model, register_type
from eosplug.models.jets import Jet, to_flat_log_coordinates, to_log_coordinates
from eosplug.models.model import AUTOGRAD_BLOCK_SIZE, to_float64_tensor

# The grid, in ln V and ln T, on which a symplectic map is inverted for interpolation.
_MIN_NODE_COUNT = 40
_MAX_NODE_COUNTS = (420, 220)
_NODE_SPACING = (0.003, 0.02)
_LOG_TEMPERATURE_PADDING = 0.12  # tabulation also evaluates slightly outside the temperature range
_DENSITY_TOLERANCE = 1e-9  # relative, in comparing the bounds of boxes


@register_type("rescaled")
@dataclass(eq=False, repr=False)
class Rescaled(Model):
    """`base` with its densities scaled so that its cavitation density is `seam`.

    This is an admissible scaling (Kevrekidis et al. 2024, appendix C.2).
    """

    base: Model
    seam: float

    def __post_init__(self) -> None:
        base = self.base
        assert base.cavitation_density is not None
        # Rounded up, so that the cavitation density itself maps to the condensed side.
        self._factor = base.cavitation_density / self.seam * (1 + 1e-15)
        rho_range = base.rho_range[0] / self._factor, base.rho_range[1] / self._factor
        self._set_metadata(base.metadata, rho_range=rho_range, cavitation_density=self.seam, constants={})
        self.phases = base.phases

    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return self.base.free_energy(self._factor * rho, temperature)

    def phase_index(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return self.base.phase_index(self._factor * rho, temperature)

    def evaluate_free_energy_grid(self, rho: ArrayLike, temperature: ArrayLike) -> Array:
        return self.base.evaluate_free_energy_grid(self._factor * np.asarray(rho), temperature)


@register_type("corrected-piece")
@dataclass(frozen=True)
class RegionCorrection:
    """The correction for one side of the cavitation density. `gauge` holds the offsets of e and s."""

    region: StateBox
    correction: Correction
    weights: Tensor
    gauge: tuple[float, float]

    def get_base_domain(self, base: Model) -> StateBox:
        """Return the base's whole range on this side, since a preimage may lie outside `region`."""
        return next(
            box
            for box in find_common_box(base).split_at_cavitation(base)
            if box.rho[0] <= self.region.rho[0] * (1 + _DENSITY_TOLERANCE)
        )

    def evaluate_source(self, base: Model | None, x: Tensor) -> Jet:
        """Return the jet of `base` plus the reference offsets, or the offsets alone if `base` is None."""
        if base is None:
            return Jet(x, 0 * x[:, 0], 0 * x, x.new_zeros(len(x), 2, 2)).add_reference_offsets(*self.gauge)
        return self.get_base_domain(base).evaluate_jet(base, x).add_reference_offsets(*self.gauge)

    def find_preimage(self, base: Model | None, x: Tensor) -> Preimage:
        return solve_preimage(
            self.correction,
            self.weights,
            lambda points: self.evaluate_source(base, points),
            x,
            self.evaluate_source(base, x),
        )

    def compute_free_energy(self, base: Model | None, x: Tensor) -> Tensor:
        """Return the corrected A, differentiable twice in `x` and once in the base's parameters."""
        preimage = self.find_preimage(base, x.detach())
        parameters: dict[str, Tensor] = base.parameters if isinstance(base, Parametrized) else {}
        if not any(isinstance(p, Tensor) and p.requires_grad for p in parameters.values()):
            return preimage.image.evaluate_taylor(x).z
        assert base is not None
        clipped = self.get_base_domain(base).clip_points(preimage.source.x)
        source = Jet.from_branch(base.free_energy, clipped).evaluate_taylor(preimage.source.x)
        image, _ = self.correction.push_forward(self.weights, source.add_reference_offsets(*self.gauge))
        return image.evaluate_taylor(x).z


@register_type("mapped")
@dataclass(eq=False, repr=False)
class CorrectedModel(Model):
    """`base` under its `pieces`, in order of decreasing density. Phase labels follow the map."""

    name: str
    base: Model
    pieces: list[RegionCorrection]
    from_scratch: bool = False  # the graph correction, which ignores the base's free energy
    constants: dict[str, float] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self.units = self.base.units
        self.phases = self.base.phases
        condensed_box = self.pieces[0].region
        expanded_box = self.pieces[-1].region
        self.rho_range = (expanded_box.rho[0], condensed_box.rho[1])
        self.temperature_range = condensed_box.temperature
        self.cavitation_density = None if len(self.pieces) == 1 else condensed_box.rho[0]
        self._source = None if self.from_scratch else self.base

    @property
    def parameters(self) -> dict[str, float | Tensor]:
        """The parameters of the base."""
        return self.base.parameters if isinstance(self.base, Parametrized) else {}

    def with_parameters(self, changes: dict[str, float | Tensor]) -> "CorrectedModel":
        """Return the same correction over a base with `changes`. Tensor values keep their gradients."""
        if not isinstance(self.base, Parametrized):
            raise EosError(f"The base of {self.name} has no parameters to edit.")
        return dataclasses.replace(self, base=self.base.with_parameters(changes))

    def _group_by_piece(self, rho: Tensor) -> list[tuple[RegionCorrection, Tensor]]:
        """Return each piece with the indices of the elements of `rho` in its range."""
        piece_index = (rho < (self.cavitation_density or 0.0)).long()
        groups = [(piece, (piece_index == k).nonzero()[:, 0]) for k, piece in enumerate(self.pieces)]
        return [(piece, index) for piece, index in groups if len(index)]

    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        rho, temperature = torch.broadcast_tensors(to_float64_tensor(rho), to_float64_tensor(temperature))
        x = to_flat_log_coordinates(rho, temperature)
        energy = rho.new_zeros(rho.numel())
        for piece, index in self._group_by_piece(rho.reshape(-1)):
            energy = energy.index_put((index,), piece.compute_free_energy(self._source, x[index]))
        return energy.reshape(rho.shape)

    def phase_index(self, rho: Tensor, temperature: Tensor) -> Tensor:
        x = to_flat_log_coordinates(rho, temperature).detach()
        labels = torch.zeros_like(rho, dtype=torch.uint8)
        for piece, index in self._group_by_piece(rho):
            origin = piece.get_base_domain(self.base).clip_points(
                piece.find_preimage(self._source, x[index]).source.x
            )
            with torch.no_grad():
                labels[index] = self.base.phase_index(torch.exp(-origin[:, 0]), origin[:, 1].exp()).to(labels)
        return labels

    def evaluate_free_energy_grid(self, rho: ArrayLike, temperature: ArrayLike) -> Array:
        column = np.asarray(rho, dtype=float)
        row = np.asarray(temperature, dtype=float)
        energy = np.empty((column.size, row.size))
        for piece, index in self._group_by_piece(to_float64_tensor(column)):
            selected_rho = column[index.numpy()]
            if isinstance(piece.correction, Additive):
                energy[index.numpy()] = self._evaluate_additive_grid(piece, selected_rho, row)
            else:
                energy[index.numpy()] = self._interpolate_symplectic_grid(piece, selected_rho, row)
        return energy

    def _evaluate_additive_grid(self, piece: RegionCorrection, rho: Array, temperature: Array) -> Array:
        assert isinstance(piece.correction, Additive)
        blocks = to_flat_log_coordinates(
            to_float64_tensor(rho)[:, None], to_float64_tensor(temperature)
        ).split(AUTOGRAD_BLOCK_SIZE // 2)
        correction = torch.cat(
            [piece.correction.potential.compute_derivatives(piece.weights, x, 0)[0] for x in blocks]
        )
        base_energy = (
            0.0 if self._source is None else self._source.evaluate_free_energy_grid(rho, temperature)
        )
        return (
            base_energy
            + correction.view(len(rho), -1).numpy()
            + (piece.gauge[0] - piece.gauge[1] * temperature)
        )

    def _interpolate_symplectic_grid(self, piece: RegionCorrection, rho: Array, temperature: Array) -> Array:
        """Interpolate A by bicubic Hermite: inverting the map at millions of points takes minutes."""
        (volumes, temperatures), (z, z_v, z_t, z_vt) = self._interpolation_nodes[id(piece)]
        # In V and T, not their logarithms: A is linear in V across a coexistence region.
        at_temperature = [
            CubicHermiteSpline(temperatures, *pair, axis=1)(temperature) for pair in ((z, z_t), (z_v, z_vt))
        ]
        return CubicHermiteSpline(volumes, *at_temperature)(1 / rho)

    @cached_property
    def _interpolation_nodes(self) -> dict[int, tuple[list[Array], list[Array]]]:
        """For each piece, the axes V and T, and on their grid A and its derivatives in V, T and both."""
        nodes = {}
        for piece in self.pieces:
            (log_volume_min, log_temperature_min), (log_volume_max, log_temperature_max) = (
                piece.region.corners
            )
            # Nodes are densest near zero compression, where the transitions are narrow.
            pivot = -np.log(
                self.cavitation_density or self.constants.get("reference_density", np.exp(-log_volume_min))
            )
            spans = (
                np.arcsinh([log_volume_min - pivot, log_volume_max - pivot]),
                np.array(
                    [
                        log_temperature_min - _LOG_TEMPERATURE_PADDING,
                        log_temperature_max + _LOG_TEMPERATURE_PADDING,
                    ]
                ),
            )
            shape = (
                np.clip(np.ptp(spans, axis=1) / _NODE_SPACING, _MIN_NODE_COUNT, _MAX_NODE_COUNTS)
                .astype(int)
                .tolist()
            )
            volumes = np.exp(pivot + np.sinh(np.linspace(spans[0][0], spans[0][1], shape[0])))
            temperatures = np.exp(np.linspace(spans[1][0], spans[1][1], shape[1]))
            x = to_float64_tensor(to_log_coordinates(1 / volumes[:, None], temperatures)).view(-1, 2)
            with torch.no_grad():
                images = [
                    piece.find_preimage(self._source, block).image
                    for block in x.split(AUTOGRAD_BLOCK_SIZE // 2)
                ]
            _, z, y, hessian = (torch.cat(field) for field in zip(*images, strict=True))
            derivatives = z, *(y / x.exp()).T, hessian[:, 0, 1] / x.sum(1).exp()
            if not all(field.isfinite().all() for field in derivatives):
                raise EosError(
                    f"The symplectic map of {self.name} is not invertible over rho={piece.region.rho}. "
                    "Narrow `rho` or `temperature`, or increase `steps`."
                )
            nodes[id(piece)] = (
                [volumes, temperatures],
                [field.reshape(shape).numpy() for field in derivatives],
            )
        return nodes
