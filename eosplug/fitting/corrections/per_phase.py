"""Correct each phase's free energy alone, so that the equilibrium can be recomputed.

A phase's free energy is smooth, so no network has to approximate a kink, and the boundaries lie where the
corrected free energies cross.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eosplug.core.phases import Phase
from eosplug.core.state import Array
from eosplug.fitting.corrections.boundaries import BoundaryPoints, find_phase_boundaries
from eosplug.fitting.corrections.branches import (
    CorrectedBranch,
    GasLimitBranch,
    ZeroBranch,
    has_kinks,
    list_base_branches,
)
from eosplug.fitting.corrections.maps import Additive, build_position_potential
from eosplug.fitting.corrections.objective import (
    OUTLIER_THRESHOLD,
    FitTarget,
    ResidualTerm,
    train_within_bounds,
)
from eosplug.fitting.corrections.parameters import add_reference_offsets, fit_branch_parameters
from eosplug.fitting.corrections.phase_matching import Labels, match_branches
from eosplug.fitting.corrections.phase_samples import (
    MIN_PHASE_SAMPLES,
    PhaseSamples,
    build_bound_target,
    build_state_target,
    confine_branch,
    sample_phases,
)
from eosplug.fitting.corrections.symplectic import map_branch, split_last_potential, train_henon_network
from eosplug.fitting.corrections.training import SYMPLECTIC_METHODS, TrainingSettings
from eosplug.fitting.samples import StateBox
from eosplug.models import Branch, Equilibrium, Model
from eosplug.models.jets import Jet
from eosplug.progress import log_progress

_RESIDUAL_TOLERANCE = 3e-5  # if the quantile below is within this, a network would only fit table noise
_RESIDUAL_QUANTILE = 0.9
_BOUND_TOLERANCE = 0.03  # on the violation of a bound, margin included, by a phase that gets no network
_DISTANT_RESIDUAL = 0.5  # a base whose mean relative error exceeds this is scaled first, by any method
_POLE_ENERGY_FACTOR = 1e12
_HIDDEN_WIDTHS = (12, 12, 8)
_MERGED_HIDDEN_WIDTHS = (14, 14, 12)  # of a network that spans phase boundaries
_MERGED_OUTLIER_THRESHOLD = 1e-3  # its errors are larger, and a nearly linear loss converges slowly
_LARGE_HIDDEN_WIDTHS = (16, 16, 12)  # from this many samples on
_LARGE_SAMPLE_COUNT = 6000
_SAMPLE_DIVISOR = 3  # a phase gets at least the samples over this
_GAS_DENSITY_RATIO = 1e-3  # a base that reaches this fraction of its maximum density has a gas limit


class _Task(NamedTuple):
    """What the corrections of all phases share."""

    method: str
    samples: PhaseSamples
    settings: TrainingSettings
    refit: bool
    is_merged: bool  # whether one branch spans all the condensed phases
    boundary_points: tuple[BoundaryPoints, BoundaryPoints]


def correct_phases(
    base: Model,
    target: Model,
    method: str,
    box: StateBox,
    path_points: Array,
    settings: TrainingSettings,
    refit: bool,
) -> dict[str, CorrectedBranch]:
    """Return a corrected branch of `base` for each phase that `target` has in `box`, the fluid last."""
    is_merged = method == "gc" or has_kinks(base)
    samples = sample_phases(target, box, path_points, settings, is_merged)
    boundary_points: tuple[BoundaryPoints, BoundaryPoints] = ({}, {})
    if has_kinks(base) and method in SYMPLECTIC_METHODS:
        boundary_points = find_phase_boundaries(base, box), find_phase_boundaries(target, box)
    task = _Task(method, samples, settings, refit, is_merged, boundary_points)
    names = samples.phases.names
    present = [k for k in range(len(names)) if len(samples.find_states(k))]
    sources = _list_sources(base, method, samples)
    has_fluid = present[-1] == len(names) - 1 and (samples.has_dome or not Phase(names[-1]).has_solid)
    is_state = ~samples.is_exterior
    matches = match_branches(
        list(sources.values()), samples.jet.x[is_state], samples.labels[is_state], present, has_fluid
    )
    max_count = settings.samples // min(len(present), _SAMPLE_DIVISOR)
    rng = np.random.default_rng(settings.seed)
    corrected: dict[str, CorrectedBranch] = {}
    exterior_energy = torch.full_like(samples.jet.z, -torch.inf)
    # The fluid is last: it alone is not confined, so it must stay above the solids' continuations.
    for phase, match in zip(present, matches, strict=True):
        source_name, source = list(sources.items())[match]
        name = names[phase] or source_name
        name = f"{name}-{phase + 1}" if name in corrected else name
        indices = rng.permutation(samples.find_states(phase))
        indices = indices[np.argsort(-samples.sample_weights.numpy()[indices], kind="stable")][:max_count]
        log_progress(f"Correcting the phase {name!r} ({len(corrected) + 1} of {len(present)}).")
        corrected[name] = _correct_branch(task, source, phase, indices, exterior_energy, name)
        is_continued = torch.as_tensor(samples.is_exterior & (samples.labels == phase))
        rho, temperature = (-samples.jet.x[is_continued, 0]).exp(), samples.jet.x[is_continued, 1].exp()
        exterior_energy[is_continued] = corrected[name](rho, temperature).detach()
    return corrected


def _list_sources(base: Model, method: str, samples: PhaseSamples) -> dict[str, Branch]:
    """Return the branches to correct. If the target has a vapour that they lack, they get a gas limit."""
    branches: dict[str, Branch] = {"single": ZeroBranch()} if method == "gc" else list_base_branches(base)
    rho_min, rho_max = base.rho_range
    if method == "gc":
        rho_min = rho_max = samples.box.rho[1]
    if not samples.has_dome or (method != "gc" and isinstance(base, Equilibrium)):
        return branches
    if rho_min < _GAS_DENSITY_RATIO * rho_max:
        return branches
    fluid = samples.jet.select_points(torch.as_tensor(samples.find_states(len(samples.phases.names) - 1)))
    least_dense = fluid.select_points(fluid.x[:, 0].argsort()[-MIN_PHASE_SAMPLES:])
    gas_constant = float((-least_dense.y[:, 0] / least_dense.x[:, 1].exp()).min())
    return {name: GasLimitBranch(branch, rho_min, gas_constant) for name, branch in branches.items()}


def _correct_branch(
    task: _Task, source: Branch, phase: int, indices: Labels, exterior_energy: Tensor, name: str
) -> CorrectedBranch:
    """Fit `source` to the states `indices` of `phase`, and keep it metastable at the other points."""
    method, samples, settings, *_ = task
    include_energy = method != "sc"
    fit_target = build_state_target(samples, phase, indices, include_energy)
    has_enough_states = len(indices) >= MIN_PHASE_SAMPLES
    branch = add_reference_offsets(source, fit_target.jet)
    residuals = fit_target.compute_residuals(Jet.from_branch(branch, fit_target.jet.x).detach())
    is_distant = not task.is_merged and residuals.abs().mean(1).max() > _DISTANT_RESIDUAL
    if has_enough_states and (method == "phase" or is_distant):
        branch = fit_branch_parameters(source, fit_target, settings.steps, task.refit and method == "phase")
    source_jet = _evaluate_finite_jet(branch, samples)
    bounds = build_bound_target(samples, phase, source_jet, exterior_energy, include_energy)
    state_index = torch.as_tensor(indices)
    residuals = fit_target.compute_residuals(source_jet.select_points(state_index))
    if (
        residuals.abs().quantile(_RESIDUAL_QUANTILE, dim=1).max() < _RESIDUAL_TOLERANCE
        and bounds.compute_residuals(source_jet).abs().max() < _BOUND_TOLERANCE
    ):
        return branch

    widths = _MERGED_HIDDEN_WIDTHS if task.is_merged else _HIDDEN_WIDTHS
    if settings.samples >= _LARGE_SAMPLE_COUNT:
        widths = _LARGE_HIDDEN_WIDTHS
    generator = settings.make_generator()
    if method in SYMPLECTIC_METHODS and has_enough_states:
        net, weights = train_henon_network(branch, fit_target, task.boundary_points, widths, settings, name)
        net, weights, potential, start = split_last_potential(net, weights)
        x = samples.jet.x[
            (bounds.penalty_weights[1] > 0) & (source_jet.z < _POLE_ENERGY_FACTOR * samples.scales.energy)
        ]
        branch = CorrectedBranch(map_branch(branch, net, weights, x, generator), 0.0, 0.0)
    else:
        source_states = None if method == "gc" else source_jet.select_points(state_index)
        potential = (
            build_position_potential(fit_target.jet, widths, source=source_states)
            if has_enough_states
            else build_position_potential(samples.jet.select_points(slice(settings.samples)), widths)
        )
        start = potential.initial(generator)
        if task.is_merged:
            norms = fit_target.compute_residual_norms(source_jet.select_points(state_index))
            start = potential.initialize_at_residuals(fit_target.jet.x, norms, generator)
    if phase < len(samples.phases.names) - 1:
        branch = dataclasses.replace(branch, branch=confine_branch(branch.branch, samples, phase))
    source_jet = _evaluate_finite_jet(branch, samples)
    bounds = build_bound_target(samples, phase, source_jet, exterior_energy, include_energy)
    device = settings.device
    additive = Additive(potential.to(device))
    source_jet = source_jet.to(device)
    weights = train_within_bounds(
        ResidualTerm(additive, source_jet.select_points(state_index), fit_target.to(device)),
        ResidualTerm(additive, source_jet, bounds.to(device)),
        start.to(device),
        settings.steps,
        name,
        _MERGED_OUTLIER_THRESHOLD if task.is_merged else OUTLIER_THRESHOLD,
    ).cpu()
    branch = dataclasses.replace(branch, potential=potential, weights=weights)
    return _fit_energy_constant(branch, fit_target) if method == "sc" else branch


def _evaluate_finite_jet(branch: Branch, samples: PhaseSamples) -> Jet:
    """Return the jet of `branch` at every point. Past a pole, a large energy meets every bound."""
    jet = Jet.from_branch(branch, samples.jet.x).detach()
    is_finite = (jet.z + jet.hessian.sum((1, 2))).isfinite()
    for field, replacement in zip(jet[1:], samples.jet[1:], strict=True):
        field[~is_finite] = replacement[~is_finite]
    return jet._replace(z=torch.where(is_finite, jet.z, _POLE_ENERGY_FACTOR * samples.scales.energy))


def _fit_energy_constant(branch: CorrectedBranch, fit_target: FitTarget) -> CorrectedBranch:
    """Fit the constant in A by weighted least squares, since S and P do not determine it."""
    weight = (fit_target.sample_weights * fit_target.coefficients[1, :, 2]) ** 2
    error = fit_target.jet.z - Jet.from_branch(branch, fit_target.jet.x).z.detach()
    return dataclasses.replace(branch, energy=branch.energy + float(weight @ error / weight.sum()))
