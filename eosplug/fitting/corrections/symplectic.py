"""Train a Henon network that maps one branch onto a target, and write its image as an explicit branch."""

import dataclasses
from collections.abc import Iterator

import torch
from torch import Tensor

from eosplug.fitting.corrections.boundaries import BoundaryPoints, BoundaryTerm
from eosplug.fitting.corrections.branches import CorrectedBranch, MappedBranch
from eosplug.fitting.corrections.maps import (
    Additive,
    Correction,
    build_position_potential,
    build_symplectic_potentials,
)
from eosplug.fitting.corrections.objective import FitTarget, ObjectiveTerm, ResidualTerm, minimize_terms
from eosplug.fitting.corrections.training import TrainingSettings
from eosplug.fitting.henon import UntiedNet
from eosplug.fitting.networks import Mlp, Multiscale
from eosplug.fitting.samples import ErrorScales
from eosplug.models import Branch
from eosplug.models.jets import Jet
from eosplug.optimize.levenberg_marquardt import minimize_least_squares

_SAMPLE_COUNT = 500  # about this many train the whole network. All of them then refine its last potential.
# The additive stage that initializes the network.
_ADDITIVE_STAGE_STEPS = 15
_ADDITIVE_STAGE_DECAY = 1e-4
# The stage that matches the kinks of a base without branches.
_BOUNDARY_STAGE_STRIDE = 4
_BOUNDARY_STAGE_SAMPLE_WEIGHT = 0.1
_FINAL_BOUNDARY_WEIGHT = 3.0  # of the boundary term in the later stage, which must not undo the match
_ESTIMATOR_WIDTHS = (12,)
_ESTIMATOR_POINT_COUNT = 1200
_MOMENTUM_DECAY = 1e-4  # keeps the displacements small and smooth
_BOUNDARY_MOMENTUM_DECAY = 1e-3  # the same where they move a kink, and could fold the map
_MIN_STEPS = 30  # of the whole network, if the budget allows
_POSITION_DECAY = 1e-6
_ESTIMATOR_STEPS = 60
_ESTIMATOR_DECAY = 1e-5


def train_henon_network(
    branch: Branch,
    fit_target: FitTarget,
    boundary_points: tuple[BoundaryPoints, BoundaryPoints],
    hidden_widths: tuple[int, ...],
    settings: TrainingSettings,
    label: str,
) -> tuple[UntiedNet, Tensor]:
    """Return a network and its weights. `boundary_points` holds the kinks of the base and of the target."""

    def evaluate_source(x: Tensor) -> Jet:
        return Jet.from_branch(branch, x).detach()

    generator = settings.make_generator()
    stride = max(1, len(fit_target.jet.z) // _SAMPLE_COUNT)
    fit_target = fit_target.subsample_points(stride, weight=1.0).to(settings.device)
    jets = evaluate_source(fit_target.jet.x)
    potentials = first, second, third, fourth = build_symplectic_potentials(
        jets, fit_target.jet, hidden_widths
    )
    # An additive stage comes first: otherwise the map would fold to remove an offset in P or S alone.
    additive = Additive(dataclasses.replace(second, center=-second.center, powers=-second.powers))
    additive_weights = minimize_terms(
        [ResidualTerm(additive, jets, fit_target)],
        additive.initial(generator),
        _ADDITIVE_STAGE_STEPS,
        None,
        decay=_ADDITIVE_STAGE_DECAY,
    ).parameters
    net = UntiedNet(potentials)
    boundary_term = BoundaryTerm(net, evaluate_source, *boundary_points, settings.device)
    residual_norms = fit_target.compute_residual_norms(jets)
    weights = torch.cat(
        [
            potential.initial(generator)
            if boundary_term.source is None
            else potential.initialize_at_residuals(x, residual_norms, generator)
            for potential, x in (
                (first, jets.y),
                (second, -jets.x),
                (third, -fit_target.jet.y),
                (fourth, jets.x),
            )
        ]
    )
    weights[first.size : first.size + second.size] = second.negate_input_weights(additive_weights)
    if boundary_term.source is not None:
        # Match the boundaries first: otherwise the last potential would approximate the target's kinks.
        coarse_target = fit_target.subsample_points(_BOUNDARY_STAGE_STRIDE, _BOUNDARY_STAGE_SAMPLE_WEIGHT)
        weights = minimize_terms(
            [ResidualTerm(net, evaluate_source, coarse_target), boundary_term],
            weights,
            1 + settings.steps // 5,
            "phase boundaries",
        ).parameters
        boundary_term.weight = _FINAL_BOUNDARY_WEIGHT
    terms: list[ObjectiveTerm] = [ResidualTerm(net, evaluate_source, fit_target), boundary_term]
    momentum_decay = _MOMENTUM_DECAY if boundary_term.source is None else _BOUNDARY_MOMENTUM_DECAY
    decays = (momentum_decay, _POSITION_DECAY) * 2
    steps = max(1 + settings.steps // 3, min(settings.steps, _MIN_STEPS))
    decay = torch.cat([weights.new_full((v.size,), d) for v, d in zip(potentials, decays, strict=True)])
    weights = minimize_terms(terms, weights, steps, label, decay).parameters
    return UntiedNet(tuple(potential.cpu() for potential in potentials)), weights.cpu()  # type: ignore[union-attr]


def split_last_potential(net: UntiedNet, weights: Tensor) -> tuple[UntiedNet, Tensor, Multiscale, Tensor]:
    """Return `net` with its last potential set to zero, and that potential, which only adds to A."""
    *inner, last = net.potentials
    assert isinstance(last, Multiscale)
    zero = Mlp(())
    inner_weights = torch.cat([weights[: -last.size], weights.new_zeros(zero.size)])
    return UntiedNet((*inner, zero)), inner_weights, last, weights[-last.size :]


def join_last_potential(branch: CorrectedBranch) -> tuple[UntiedNet, Tensor]:
    """Return the whole network of a mapped `branch`, and its weights: the inverse of the split."""
    mapped = branch.branch
    assert isinstance(mapped, MappedBranch) and isinstance(mapped.correction, UntiedNet)
    assert branch.potential is not None and branch.weights is not None
    *inner, zero = mapped.correction.potentials
    return UntiedNet((*inner, branch.potential)), torch.cat([mapped.weights[: -zero.size], branch.weights])


def map_branch(
    branch: Branch, correction: Correction, weights: Tensor, x: Tensor, generator: torch.Generator
) -> MappedBranch:
    """Return the image of `branch`, with its estimate of y trained on the images of the points `x`."""
    x = x[:: 1 + len(x) // _ESTIMATOR_POINT_COUNT]
    source = Jet.from_branch(branch, x).detach()
    image, _ = correction.push_forward(weights, source)
    estimator = build_position_potential(source, _ESTIMATOR_WIDTHS)
    inverse_scale = 1 / ErrorScales.from_target(source).energy

    def fit_component(y: Tensor) -> Tensor:
        def compute_residuals(w: Tensor) -> Tensor:
            return (estimator.compute_derivatives(w, image.x, 0)[0] - y) * inverse_scale

        def linearize(w: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
            yield compute_residuals(w), estimator.sensitivity(w, image.x, inverse_scale[None], 0 * x[None])[0]

        start = estimator.initial(generator)
        return minimize_least_squares(
            compute_residuals, linearize, start, steps=_ESTIMATOR_STEPS, decay=_ESTIMATOR_DECAY
        ).parameters

    return MappedBranch(branch, correction, weights, estimator, torch.stack([*map(fit_component, image.y.T)]))
