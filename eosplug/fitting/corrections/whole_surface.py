"""Train one network on the whole surface of the base, as Kevrekidis et al. (2024) do, with their losses."""

import dataclasses

import numpy as np
import torch
from torch import Tensor

from eosplug.core.state import Array
from eosplug.fitting.convexification import build_surrogate_table
from eosplug.fitting.corrections import paper_baseline
from eosplug.fitting.corrections.branches import CorrectedBranch, MappedBranch, ZeroBranch, list_base_branches
from eosplug.fitting.corrections.corrected_model import CorrectedModel, RegionCorrection, Rescaled
from eosplug.fitting.corrections.maps import Additive
from eosplug.fitting.corrections.symplectic import join_last_potential, map_branch
from eosplug.fitting.corrections.training import (
    SYMPLECTIC_METHODS,
    TrainingSettings,
    estimate_reference_offsets,
    sample_target,
)
from eosplug.fitting.henon import Point
from eosplug.fitting.networks import Mlp
from eosplug.fitting.samples import ErrorScales, StateBox, draw_sample_points, find_common_box
from eosplug.models import Branch, Model
from eosplug.models.jets import Jet

_PREIMAGE_DENSITY_FACTOR = 1.5  # how far outside the fitted range a preimage may lie
_PREIMAGE_TEMPERATURE_FACTOR = 5
_IDENTITY = Additive(Mlp(())), torch.zeros(Mlp(()).size, dtype=torch.float64)  # a correction and its weights
_ESTIMATOR_POINT_COUNT = 500


def train_whole_surface(
    base: Model, target: Model, method: str, region: StateBox, path_points: Array, settings: TrainingSettings
) -> CorrectedModel:
    """Train one network on each side of the cavitation density."""
    base = _align_cavitation_density(base, target, region)
    region = find_common_box(base, rho=region.rho, temperature=region.temperature)
    source = None if method == "gc" else base
    pieces = []
    for is_expanded, box in enumerate(region.split_at_cavitation(target, base)):
        count = settings.samples // (1 + is_expanded)
        jets, sample_weights = sample_target(target, box, path_points, count, settings.seed)
        piece = RegionCorrection(box, *_IDENTITY, (0.0, 0.0))
        piece = dataclasses.replace(
            piece, gauge=estimate_reference_offsets(piece.evaluate_source(source, jets.x), jets)
        )
        piece = _train_piece(piece, source, jets, method, settings)
        pieces.append(_fit_energy_offset(piece, source, jets, sample_weights))
    name = f"{base.name} corrected to {target.name} ({method})"
    return CorrectedModel(name, base, pieces, source is None, dict(target.constants))


def apply_to_branches(model: CorrectedModel, method: str, settings: TrainingSettings) -> dict[str, Branch]:
    """Return the branches of the base that occur in the range of `model`, under its one correction."""
    (piece,) = model.pieces
    branches: dict[str, Branch] = (
        {"single": ZeroBranch()} if model.from_scratch else list_base_branches(model.base)
    )
    rng = np.random.default_rng(settings.seed)
    x = torch.as_tensor(draw_sample_points(piece.region, np.empty((0, 2)), _ESTIMATOR_POINT_COUNT, rng))
    with torch.no_grad():
        energies = torch.stack([branch((-x[:, 0]).exp(), x[:, 1].exp()) for branch in branches.values()])
    sources = {
        name: CorrectedBranch(branch, *piece.gauge)
        for index, (name, branch) in enumerate(branches.items())
        if index in energies.argmin(0)
    }
    return {
        name: map_branch(source, piece.correction, piece.weights, x, settings.make_generator())
        if method in SYMPLECTIC_METHODS
        else MappedBranch(source, piece.correction, piece.weights)
        for name, source in sources.items()
    }


def describe_whole_surface(
    name: str, base: Model, branches: dict[str, CorrectedBranch], region: StateBox
) -> CorrectedModel:
    """Return the one symplectic branch of `branches` as a map of `base`, whose phase labels it carries."""
    (branch,) = branches.values()
    mapped = branch.branch
    if not isinstance(mapped, MappedBranch):  # the base was right but for its offsets
        gauge = float(branch.energy), float(branch.entropy)
        return CorrectedModel(name, base, [RegionCorrection(region, *_IDENTITY, gauge)])
    assert isinstance(mapped.branch, CorrectedBranch)
    gauge = float(mapped.branch.energy + branch.energy), float(mapped.branch.entropy)
    return CorrectedModel(name, base, [RegionCorrection(region, *join_last_potential(branch), gauge)])


def use_surrogate_base(model: CorrectedModel, method: str) -> CorrectedModel:
    """Return `model` over a table of its base if each state needs an iteration, so that it tabulates fast."""
    if method not in SYMPLECTIC_METHODS:
        return model
    (rho_min, rho_max), (temperature_min, temperature_max) = model.rho_range, model.temperature_range
    preimage_box = find_common_box(
        model.base,
        rho=(rho_min / _PREIMAGE_DENSITY_FACTOR, rho_max * _PREIMAGE_DENSITY_FACTOR),
        temperature=(
            temperature_min / _PREIMAGE_TEMPERATURE_FACTOR,
            temperature_max * _PREIMAGE_TEMPERATURE_FACTOR,
        ),
    )
    return dataclasses.replace(model, base=build_surrogate_table(model.base, preimage_box))


def _align_cavitation_density(base: Model, target: Model, region: StateBox) -> Model:
    """Rescale `base` to the target's cavitation density, a jump that no smooth correction can move."""
    base_rho = base.cavitation_density
    target_rho = target.cavitation_density
    return (
        Rescaled(base, target_rho)
        if base_rho and target_rho and base_rho != target_rho and region.find_cavitation_density(base, target)
        else base
    )


def _train_piece(
    piece: RegionCorrection, base: Model | None, jets: Jet, method: str, settings: TrainingSettings
) -> RegionCorrection:
    """Train with the networks, the scaling and the optimiser of Kevrekidis et al. (2024)."""
    assert settings.loss is not None
    scaling = paper_baseline.Scaling.from_jet(jets)
    generator = settings.make_generator()
    source, target = (
        scaling.to_linear(jet).to(settings.device) for jet in (piece.evaluate_source(base, jets.x), jets)
    )
    if method in SYMPLECTIC_METHODS:
        source_points, target_points = (Point(jet.x, jet.y, jet.z) for jet in (source, target))
        objective = paper_baseline.make_manifold_objective(
            paper_baseline.HENON_NETWORK, source_points, target_points, settings.loss, method == "esc"
        )
        correction = paper_baseline.ScaledCorrection(paper_baseline.HENON_NETWORK, scaling)
        start = paper_baseline.HENON_NETWORK.initial(generator)
    else:
        objective = paper_baseline.make_graph_objective(paper_baseline.GRAPH_NETWORK, source, target)
        correction = paper_baseline.ScaledCorrection(Additive(paper_baseline.GRAPH_NETWORK), scaling)
        start = paper_baseline.GRAPH_NETWORK.initialize_like_torch(generator)
    weights = paper_baseline.minimize_with_adam(
        objective, start.to(settings.device), settings.steps, label=method
    )
    return dataclasses.replace(piece, correction=correction, weights=weights.cpu())


def _fit_energy_offset(
    piece: RegionCorrection, base: Model | None, jets: Jet, sample_weights: Tensor
) -> RegionCorrection:
    """Fit the energy offset by weighted least squares, since S and P fix A only up to a constant."""
    weight = (sample_weights / ErrorScales.from_target(jets).energy) ** 2
    energy_error = (jets.energy - piece.find_preimage(base, jets.x).image.energy).nan_to_num()
    return dataclasses.replace(
        piece, gauge=(piece.gauge[0] + float(weight @ energy_error / weight.sum()), piece.gauge[1])
    )
