"""The equilibrium free energy as fixed-shape stages, which an ONNX graph applies to subsets of its batch.

Each branch is then evaluated only where it is stable, and at the endpoints of its tie lines. A series is
a value with its first two derivatives in T.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from eosplug.models.derivatives import Branch, compute_thermal_derivatives
from eosplug.models.equilibrium.model import Equilibrium, apply_lever_rule
from eosplug.models.equilibrium.tangents import evaluate_branches
from eosplug.models.model import Model

SERIES_LENGTH = 3


class Location(NamedTuple):
    """Each state's position in the phase diagram."""

    is_mixed: Tensor
    branch_index: Tensor  # of a pure state, or of the low-density endpoint of a mixture
    cell: Tensor
    tie_line_index: Tensor


def has_mixtures(model: Model) -> bool:
    """Whether the free energy of `model` is that of `Equilibrium`, with at least one tie line."""
    return (
        isinstance(model, Equilibrium)
        and type(model).free_energy is Equilibrium.free_energy
        and model._tie_lines.max_count > 0
    )


def locate_states(model: Equilibrium, rho: Tensor, temperature: Tensor) -> Location:
    cell, tie_line_index, is_mixed = model._locate_states(rho, temperature)
    return Location(is_mixed, model._tie_lines.get_branch_index(cell, tie_line_index), cell, tie_line_index)


def expand_endpoints(model: Equilibrium, t: Tensor, cell: Tensor, tie_line_index: Tensor) -> list[Tensor]:
    """Return the branch of the high-density endpoint, then the series of rho_low and of rho_high."""
    tie_lines = model._tie_lines
    tie_line_index = tie_line_index.clamp(max=tie_lines.max_count - 1)  # a trace has pure states too

    def compute_densities(_: Tensor, pair: Tensor) -> Tensor:
        return tie_lines.evaluate_log_densities(cell, tie_line_index, pair).exp().T

    series = compute_thermal_derivatives(compute_densities, t, torch.stack([t, t]))
    high_branch_index = tie_lines.get_branch_index(cell, tie_line_index + 1)
    return [high_branch_index, *(term[endpoint] for endpoint in range(2) for term in series)]


def follow_path(branch: Branch, rho_t: Tensor, rho_tt: Tensor) -> Branch:
    """Return `branch` with derivatives in T taken along a path that has these derivatives of rho."""
    return lambda rho, t: branch(_evaluate_series((rho, rho_t, rho_tt), t), t)


def build_mixture(*terms: Tensor) -> Branch:
    """Return the lever rule for the series of rho_low, rho_high, A_low and A_high, given in turn."""

    def compute_free_energy(rho: Tensor, t: Tensor) -> Tensor:
        starts = range(0, len(terms), SERIES_LENGTH)
        return apply_lever_rule(rho, *(_evaluate_series(terms[k : k + SERIES_LENGTH], t) for k in starts))

    return compute_free_energy


def build_tie_line(
    model: Equilibrium, t: Tensor, cell: Tensor, tie_line_index: Tensor
) -> tuple[Branch, Tensor, Tensor]:
    """Return the free energy on the given tie lines, at any density, and their rho_low and rho_high."""
    high_branch_index, *densities = expand_endpoints(model, t, cell, tie_line_index)
    branch_indices = model._tie_lines.get_branch_index(cell, tie_line_index), high_branch_index
    paths = densities[:SERIES_LENGTH], densities[SERIES_LENGTH:]
    energies: list[Tensor] = []
    for branch_index, (rho, *path) in zip(branch_indices, paths, strict=True):
        branch = functools.partial(evaluate_branches, model._branch_functions, branch_index)
        energies += compute_thermal_derivatives(follow_path(branch, *path), rho, t)
    return build_mixture(*densities, *energies), paths[0][0], paths[1][0]


def _evaluate_series(series: Sequence[Tensor], t: Tensor) -> Tensor:
    """Return `series[0]`, with the other two terms as its derivatives in `t`."""
    step = t - t.detach()
    return series[0] + step * (series[1] + step * (series[2] / 2))
