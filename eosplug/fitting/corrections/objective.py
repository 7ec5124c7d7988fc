"""The training objective: errors at the target's (V, T), and penalties on instability and folding."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from eosplug.fitting.corrections.maps import Additive, JetFunction, Preimage, solve_preimage
from eosplug.fitting.henon import UntiedNet
from eosplug.fitting.samples import ErrorScales
from eosplug.models.jets import Jet, compute_determinant, invert_matrix, multiply_matrix_vector
from eosplug.optimize.levenberg_marquardt import Solution, minimize_least_squares

Trainable = Additive | UntiedNet
JacobianBlock = tuple[Tensor, Tensor]  # residuals, and their Jacobian with respect to the weights

OUTLIER_THRESHOLD = 1e-4  # the robust loss down-weights larger relative errors, as at kinks and table flaws
_COST_TOLERANCE = 1e-3  # on the relative decrease of the cost
_WEIGHT_DECAY = 1e-6
_INITIAL_DAMPING = 1e-2
_MARQUARDT_SCALING = 0.7  # the power of diag(J'J) in the damping
_CHUNK_SIZE = 512  # samples in one Jacobian block
_DIFFERENCE_STEP = 1e-5  # in x, for the Jacobians of the penalties
_MAX_SAMPLING_RESIDUAL = 0.1  # clips the residuals by which neurons are initialized
_MIN_DETERMINANT = 0.4  # of dx'/dx; a smaller one is penalized as a fold
_MIN_CV_FRACTION = 0.3  # of the target's cv; a smaller one is penalized
_MODULUS_PENALTY = 0.01  # the weights of the three penalties
_CV_PENALTY = 0.05
_FOLD_PENALTY = 3
_FOLD_ROW = 2  # the index of the fold penalty, after those of the modulus and cv
_MIN_COARSE_SAMPLES = 500  # in the first, subsampled stage
_MAX_COARSE_STRIDE = 3

_LATER_STAGE_DAMPING = 1e-7  # the initial damping of each stage but the first
_FINE_WEIGHT_DECAY = 3e-9
_BOUND_BATCH_DIVISOR = 4  # one stage adds as many points as there are states, over this
_MIN_BOUND_BATCH_SIZE = 60
_MAX_REPAIR_STAGES = 3  # further stages, while a bound is violated
_MIN_REPAIR_STEPS = 10
_VIOLATION_TOLERANCE = 1e-3
_BOUND_WEIGHT_GROWTH = 3.0  # in each of those stages


class ObjectiveTerm(Protocol):
    """A group of residuals."""

    def compute_residuals(self, weights: Tensor) -> Tensor: ...

    def compute_jacobian_blocks(self, weights: Tensor) -> Iterator[JacobianBlock]: ...


class FitTarget(NamedTuple):
    """The target values, weights and constraints at each sample."""

    jet: Jet
    coefficients: Tensor  # [rows, n, 3]: each residual as a linear combination of the errors in (z, y)
    sample_weights: Tensor  # [n]: a further factor, which only the last stage of training applies
    one_sided: Tensor  # [n]: True where only a result below the target is an error
    lower_bounds: Tensor  # [2, n]: on the isothermal c^2 and on T cv
    penalty_weights: Tensor  # [3, n]: of those two bounds, and of the bound on det(dx'/dx)

    @classmethod
    def from_samples(cls, target: Jet, sample_weights: Tensor, scales: ErrorScales) -> "FitTarget":
        """Define relative errors in PV, TS and e."""
        factors = torch.tensor([[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, -1.0]]).to(sample_weights)
        coefficients = (
            factors[:, None] / torch.stack([scales.pressure_volume, scales.energy, scales.energy])[..., None]
        )
        min_temperature_cv = _MIN_CV_FRACTION * torch.minimum(target.temperature_cv, scales.temperature_cv)
        lower_bounds = torch.stack([0 * sample_weights, min_temperature_cv])
        penalty_weights = torch.stack(
            [
                _MODULUS_PENALTY / scales.pressure_volume,
                _CV_PENALTY / scales.temperature_cv,
                _FOLD_PENALTY + 0 * sample_weights,
            ]
        )
        return cls(
            target,
            coefficients,
            sample_weights,
            torch.zeros_like(sample_weights, dtype=torch.bool),
            lower_bounds,
            penalty_weights,
        )

    def to(self, device: torch.device) -> "FitTarget":
        return FitTarget(self.jet.to(device), *(field.to(device) for field in self[1:]))

    def subsample_points(self, stride: int, weight: float) -> "FitTarget":
        """Keep every `stride`th sample, and multiply its residuals by `weight`."""
        return self.select_points(slice(None, None, stride), weight)

    def select_points(self, subset: Tensor | slice, weight: float = 1.0) -> "FitTarget":
        """Keep the samples `subset`, and multiply their residuals by `weight`."""
        coefficients, lower_bounds, penalty_weights = (
            field[:, subset] for field in (self.coefficients, self.lower_bounds, self.penalty_weights)
        )
        return FitTarget(
            self.jet.select_points(subset),
            weight * coefficients,
            self.sample_weights[subset],
            self.one_sided[subset],
            lower_bounds,
            penalty_weights,
        )

    def compute_residual_norms(self, image: Jet) -> Tensor:
        """Return the clipped sum [n] of each sample's absolute residuals."""
        return self.compute_residuals(image).abs().sum(0).clamp(max=_MAX_SAMPLING_RESIDUAL)

    def compute_residuals(self, image: Jet) -> Tensor:
        """Return the residuals [rows, n] of `image`."""
        error = torch.column_stack([image.z - self.jet.z, image.y - self.jet.y])
        residuals = (self.coefficients * error).sum(-1)
        return torch.where(self.one_sided, residuals.clamp(max=0.0), residuals)


class ResidualTerm:
    """The residuals of the corrected base against a `FitTarget`.

    Each sample is compared with the image that lands on the sample's (V, T), whatever its preimage. No points
    are paired in advance, so kinks are free to move.
    """

    def __init__(self, correction: Trainable, base: JetFunction | Jet, fit_target: FitTarget) -> None:
        """An `Additive` correction moves no point, so its `base` may be its jet at the target's samples."""
        self.correction = correction
        self.base = base
        self.fit_target = fit_target
        self._source: JetFunction = base if callable(base) else lambda _: base
        self._guess = self._source(fit_target.jet.x)
        self._cached_preimage: tuple[Tensor, Preimage] | None = None

    def select_points(self, subset: Tensor | slice, weight: float = 1.0) -> "ResidualTerm":
        """Keep the samples `subset`, and multiply their residuals and penalties by `weight`."""
        base = self.base if callable(self.base) else self.base.select_points(subset)
        fit_target = self.fit_target.select_points(subset, weight)
        return ResidualTerm(
            self.correction, base, fit_target._replace(penalty_weights=weight * fit_target.penalty_weights)
        )

    def _find_preimage(self, weights: Tensor) -> Preimage:
        if self._cached_preimage is None or not torch.equal(self._cached_preimage[0], weights):
            preimage = solve_preimage(
                self.correction, weights, self._source, self.fit_target.jet.x, self._guess
            )
            self._cached_preimage = weights, preimage
        return self._cached_preimage[1]

    def _compute_violations(self, preimage: Preimage) -> Tensor:
        """Return the weighted violations [3, n] of the bounds on c^2, T cv and det(dx'/dx)."""
        image = preimage.image
        curvatures = torch.stack([image.isothermal_sound_speed_squared, image.temperature_cv])
        margins = curvatures - self.fit_target.lower_bounds
        fold_margin = compute_determinant(preimage.jacobian) - _MIN_DETERMINANT
        return torch.vstack([margins, fold_margin]).clamp(max=0.0) * self.fit_target.penalty_weights

    def compute_residuals(self, weights: Tensor) -> Tensor:
        preimage = self._find_preimage(weights)
        residuals = self.fit_target.compute_residuals(preimage.image)
        return torch.cat([residuals, self._compute_violations(preimage)]).flatten()

    def compute_jacobian_blocks(self, weights: Tensor) -> Iterator[JacobianBlock]:
        preimage = self._find_preimage(weights)
        self._guess = preimage.source
        residuals = self.fit_target.compute_residuals(preimage.image)
        for index in _split_active_indices(~self.fit_target.one_sided | residuals.any(0)):
            a = self.fit_target.coefficients[:, index, 0]
            dx = self.fit_target.coefficients[:, index, 1:]
            dy = multiply_matrix_vector(preimage.image.hessian[index], dx)
            jacobian = self.correction.sensitivity(weights, preimage.source.select_points(index), a, dx, dy)
            yield residuals[:, index].flatten(), jacobian.flatten(0, 1)
        for row, violations in enumerate(self._compute_violations(preimage)):
            for index in _split_active_indices(violations < 0):
                selected = Preimage(
                    preimage.source.select_points(index),
                    preimage.image.select_points(index),
                    preimage.jacobian[index],
                )
                penalty_jacobian = (
                    self._compute_fold_jacobian(weights, selected)
                    if row == _FOLD_ROW
                    else self._compute_convexity_jacobian(weights, selected, row)
                )
                yield violations[index], penalty_jacobian * self.fit_target.penalty_weights[row, index, None]

    def _differentiate_sensitivity(
        self, weights: Tensor, preimage: Preimage, axis: int, dx: Tensor, dy: Tensor
    ) -> JacobianBlock:
        """Return the sensitivity along (dx, dy) plus the tangent, and its derivative in x'[axis]."""
        displaced = preimage.source.evaluate_taylor(
            preimage.source.x + _DIFFERENCE_STEP * invert_matrix(preimage.jacobian)[:, :, axis]
        )
        pairs = (
            (preimage.source, preimage.image),
            (displaced, self.correction.push_forward(weights, displaced)[0]),
        )
        dx = dx.expand_as(displaced.x)[None]
        dy = dy.expand_as(displaced.x)[None]
        zero = 0 * displaced.z[None]
        sensitivity, displaced_sensitivity = (
            self.correction.sensitivity(
                weights, source, zero, dx, dy + multiply_matrix_vector(image.hessian, dx)
            )[0]
            for source, image in pairs
        )
        return sensitivity, (displaced_sensitivity - sensitivity) / _DIFFERENCE_STEP

    def _compute_convexity_jacobian(self, weights: Tensor, preimage: Preimage, axis: int) -> Tensor:
        """Return the weight Jacobian of the isothermal c^2 (`axis` 0) or of T cv (`axis` 1)."""
        unit = torch.eye(2).to(weights)[axis]
        sensitivity, derivative = self._differentiate_sensitivity(weights, preimage, axis, unit, 0 * unit)
        return sensitivity - derivative if axis else derivative - sensitivity

    def _compute_fold_jacobian(self, weights: Tensor, preimage: Preimage) -> Tensor:
        """Return the weight Jacobian of det(dx'/dx): itself times the divergence of the displacement."""
        units = torch.eye(2).to(weights)
        first, second = (
            self._differentiate_sensitivity(weights, preimage, k, 0 * units[k], -units[k])[1]
            for k in range(2)
        )
        return compute_determinant(preimage.jacobian)[:, None] * (first + second)


def _split_active_indices(mask: Tensor) -> Sequence[Tensor]:
    return torch.nonzero(mask)[:, 0].split(_CHUNK_SIZE) if mask.any() else ()


def train_within_bounds(
    states: ResidualTerm, bounds: ResidualTerm, start: Tensor, steps: int, label: str, outlier: float
) -> Tensor:
    """Fit `states`, subject to `bounds`, which has far more points than one step can afford.

    Each stage adds the points of `bounds` that are violated most. The early ones use a subset of `states`,
    and only the late ones its sample weights, which would make the problem stiff and every step short.
    """
    point_count = len(bounds.fit_target.sample_weights)
    batch_size = max(len(states.fit_target.sample_weights) // _BOUND_BATCH_DIVISOR, _MIN_BOUND_BATCH_SIZE)
    is_active = torch.arange(point_count, device=start.device) % (1 + point_count // batch_size) == 0
    stride = int(np.clip(len(states.fit_target.sample_weights) // _MIN_COARSE_SAMPLES, 1, _MAX_COARSE_STRIDE))
    coarse = states.select_points(slice(None, None, stride))
    weighted = states.select_points(slice(None))
    weighted.fit_target.coefficients.mul_(states.fit_target.sample_weights[:, None])
    stages = [(coarse, steps // 3), (coarse, steps // 3), (states, steps // 4), (weighted, steps // 12)]
    weights, damping, bound_weight = start, _INITIAL_DAMPING, 1.0
    for index, (term, step_count) in enumerate(
        stages + _MAX_REPAIR_STAGES * [(weighted, max(steps // 8, _MIN_REPAIR_STEPS))]
    ):
        if index:
            rows = bounds.compute_residuals(weights).view(-1, point_count).abs()
            errors = rows.amax(0)
            violations = torch.where(
                bounds.fit_target.one_sided, errors, rows[-len(bounds.fit_target.penalty_weights) :].amax(0)
            )
            if index >= len(stages):
                if violations.max() < _VIOLATION_TOLERANCE:
                    break
                bound_weight *= _BOUND_WEIGHT_GROWTH
            worst = (errors * ~is_active).topk(min(batch_size, point_count))
            is_active[worst.indices[worst.values > 0]] = True
            damping = _LATER_STAGE_DAMPING
        terms = [term, bounds.select_points(is_active, bound_weight)]
        weights = minimize_terms(
            terms, weights, 1 + step_count, label, _FINE_WEIGHT_DECAY, damping, outlier
        ).parameters
    return weights


def minimize_terms(
    terms: Sequence[ObjectiveTerm],
    start: Tensor,
    steps: int,
    label: str | None,
    decay: float | Tensor = _WEIGHT_DECAY,
    damping: float = _INITIAL_DAMPING,
    outlier: float = OUTLIER_THRESHOLD,
) -> Solution:
    """Minimise the robust sum of squared residuals of `terms` by Levenberg-Marquardt."""
    return minimize_least_squares(
        lambda weights: torch.cat([term.compute_residuals(weights) for term in terms]),
        lambda weights: (block for term in terms for block in term.compute_jacobian_blocks(weights)),
        start,
        steps=steps,
        tolerance=_COST_TOLERANCE,
        decay=decay,
        outlier=outlier,
        damping=damping,
        marquardt=_MARQUARDT_SCALING,
        label=label,
    )
