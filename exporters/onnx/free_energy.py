"""A model's free energy and its derivatives as nodes of a graph."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from eosplug.models import Branch, Equilibrium, Model
from eosplug.models.derivatives import compute_derivatives, compute_thermal_derivatives
from eosplug.models.equilibrium import stages
from eosplug.models.equilibrium.mixture_energy import MixtureEnergy
from eosplug.models.equilibrium.stages import SERIES_LENGTH
from eosplug.models.equilibrium.tangents import evaluate_branches, have_one_formula
from exporters.onnx.control_flow import (
    emit_compress,
    emit_concatenation,
    emit_for_subset,
    emit_gather,
    emit_indices,
    emit_scatter,
    emit_split,
)
from exporters.onnx.graph import Graph, Value
from exporters.onnx.trace import emit_function


def emit_derivatives(graph: Graph, model: Model, rho: Value, temperature: Value) -> list[Value]:
    """Add the fields of `Derivatives` to `graph`, and return them.

    In an equilibrium, the branches are evaluated at one point for each state, and at a second point for each
    mixture.
    """
    if not (isinstance(model, Equilibrium) and stages.has_mixtures(model)):
        return emit_function(
            graph, functools.partial(compute_derivatives, model.free_energy), [rho, temperature]
        )
    is_mixed, branch_index, cell, tie_line_index = _emit_location(graph, model, rho, temperature)
    mixed = emit_compress(graph, emit_indices(graph, rho), is_mixed)
    (mixed_temperature,) = emit_gather(graph, [temperature], mixed)

    def emit_endpoints(graph: Graph) -> list[Value]:
        inputs = [mixed_temperature, *emit_gather(graph, [cell, tie_line_index], mixed)]
        return emit_function(graph, functools.partial(stages.expand_endpoints, model), inputs)

    def differentiate_branch(branch: Branch, t: Tensor, rho: Tensor, *path: Tensor) -> Sequence[Tensor]:
        return compute_derivatives(stages.follow_path(branch, *path), rho, t)

    high_branch_index, *densities = emit_for_subset(graph, mixed, emit_endpoints)
    (zero,) = emit_function(graph, lambda rho: [torch.zeros_like(rho)], [rho])
    paths = emit_scatter(graph, [rho, zero, zero], mixed, densities[:SERIES_LENGTH])
    first_points = [branch_index, temperature, *paths]
    second_points = [high_branch_index, mixed_temperature, *densities[SERIES_LENGTH:]]
    points = [emit_concatenation(graph, pair) for pair in zip(first_points, second_points, strict=True)]
    results = _emit_branches(graph, model, differentiate_branch, *points)
    first, second = zip(*(emit_split(graph, x, rho) for x in results), strict=True)

    def emit_mixtures(graph: Graph) -> list[Value]:
        mixed_rho, *low = emit_gather(graph, [rho, *first[:SERIES_LENGTH]], mixed)
        return emit_function(
            graph,
            lambda rho, t, *series: compute_derivatives(stages.build_mixture(*series), rho, t),
            [mixed_rho, mixed_temperature, *densities, *low, *second[:SERIES_LENGTH]],
        )

    return emit_scatter(graph, first, mixed, emit_for_subset(graph, mixed, emit_mixtures))


def emit_energy(graph: Graph, model: Model, rho: Value, temperature: Value) -> list[Value]:
    """Add e and cv to `graph`, and return them. For a mixture they are those of `MixtureEnergy`."""

    def compute_energy(branch: Branch, rho: Tensor, t: Tensor) -> list[Tensor]:
        a, a_t, a_tt = compute_thermal_derivatives(branch, rho, t)
        return [a - t * a_t, -t * a_tt]

    inputs = [rho, temperature]
    if not (isinstance(model, Equilibrium) and stages.has_mixtures(model)):
        return emit_function(graph, functools.partial(compute_energy, model.free_energy), inputs)
    is_mixed, branch_index, cell, tie_line_index = _emit_location(graph, model, rho, temperature)
    (is_pure,) = emit_function(graph, lambda is_mixed: [~is_mixed], [is_mixed])
    pure, mixed = (emit_compress(graph, emit_indices(graph, rho), mask) for mask in (is_pure, is_mixed))
    mixtures = MixtureEnergy(model)

    def emit_pure_states(graph: Graph) -> list[Value]:
        return _emit_branches(
            graph, model, compute_energy, *emit_gather(graph, [branch_index, *inputs], pure)
        )

    def emit_mixtures(graph: Graph) -> list[Value]:
        arguments = emit_gather(graph, [*inputs, cell, tie_line_index], mixed)
        return emit_function(graph, mixtures.compute_energy, arguments)

    results = [emit_for_subset(graph, pure, emit_pure_states), emit_for_subset(graph, mixed, emit_mixtures)]
    return _emit_merge(graph, rho, [pure, mixed], results)


def _emit_location(graph: Graph, model: Equilibrium, rho: Value, temperature: Value) -> list[Value]:
    return emit_function(graph, functools.partial(stages.locate_states, model), [rho, temperature])


def _emit_branches(
    graph: Graph,
    model: Equilibrium,
    function: Callable[..., Sequence[Tensor]],
    branch_index: Value,
    *points: Value,
) -> list[Value]:
    """Add `function(branch, *points)`, with the branch that `branch_index` names for each point."""
    branches = list(model.branches.values())

    def apply_to_selected(index: Tensor, *points: Tensor) -> Sequence[Tensor]:
        return function(functools.partial(evaluate_branches, branches, index), *points)

    def emit_branch(branch: Branch, subset: Value, graph: Graph) -> list[Value]:
        return emit_function(graph, functools.partial(function, branch), emit_gather(graph, points, subset))

    if have_one_formula(branches):
        return emit_function(graph, apply_to_selected, [branch_index, *points])
    masks = emit_function(graph, lambda index: [index == k for k in range(len(branches))], [branch_index])
    subsets = [emit_compress(graph, emit_indices(graph, branch_index), mask) for mask in masks]
    results = [
        emit_for_subset(graph, subset, functools.partial(emit_branch, branch, subset))
        for branch, subset in zip(branches, subsets, strict=True)
    ]
    return _emit_merge(graph, branch_index, subsets, results)


def _emit_merge(graph: Graph, batch: Value, subsets: list[Value], results: list[list[Value]]) -> list[Value]:
    """Put the `results` of disjoint `subsets`, which cover `batch`, in the order of the batch."""
    indices = emit_indices(graph, batch)
    (order,) = emit_scatter(graph, [indices], emit_concatenation(graph, subsets), [indices])
    return emit_gather(
        graph, [emit_concatenation(graph, parts) for parts in zip(*results, strict=True)], order
    )
