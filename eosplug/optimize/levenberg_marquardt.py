"""Levenberg-Marquardt in float64, for least squares with up to a few thousand parameters."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from eosplug.core.errors import EosError

Residuals = Callable[[Tensor], Tensor]
# Yields (residuals [m], Jacobian [m, parameters]) in blocks of rows, so the whole Jacobian is never held.
Linearization = Callable[[Tensor], Iterable[tuple[Tensor, Tensor]]]

_MAX_STEP_ATTEMPTS = 12  # by then the damping has grown by 2**78
_PANEL_ROW_COUNT = 128  # rows of J'J in one matrix product
_MIN_DAMPING = 1e-16
_DIAGONAL_FLOOR = 1e-4  # relative to the mean of diag(J'J): bounds the steps of a saturated neuron's weights
_CONVERGENCE_WINDOW = 5  # steps


class Solution(NamedTuple):
    """`history` is the cost at the start and after each step; `normal` is J'J, undamped, at the last one."""

    parameters: Tensor
    history: list[float]
    normal: Tensor
    damping: float  # for a further step


def make_progress_bar(steps: int, label: str | None) -> tqdm:
    """Return `range(steps)`, with a progress bar if `label` is given and stderr is a terminal."""
    return tqdm(range(steps), desc=label, unit="step", leave=False, disable=None if label else True)


def minimize_least_squares(
    residuals: Residuals,
    linearize: Linearization,
    start: Tensor,
    *,
    steps: int = 100,
    tolerance: float = 1e-6,
    decay: float | Tensor = 0.0,
    outlier: float | None = None,
    damping: float = 1e-2,
    marquardt: float = 0.0,
    label: str | None = None,
) -> Solution:
    """Minimise sum(residuals**2) + sum(decay * parameters**2), with Nielsen's (1999) damping update.

    No stopping criterion depends on wall-clock time, so a run is repeatable.

    Args:
        residuals: Maps the parameters to the residual vector.
        linearize: Maps the parameters to blocks of residuals and Jacobian rows. It may omit zero rows.
        start: The initial parameters.
        steps: The maximum number of iterations.
        tolerance: Stop when `_CONVERGENCE_WINDOW` steps reduce the cost by less than this fraction.
        decay: The ridge penalty, for all parameters or for each.
        outlier: The pseudo-Huber scale, beyond which a residual's penalty is linear. None gives squares.
        damping: The initial damping, relative to the mean of diag(J'J).
        marquardt: The damping scales with diag(J'J) to this power. About 0.7 suits a network.
        label: The title of a progress bar, or None for no bar.

    Raises:
        EosError: If the cost at `start` is not finite.
    """

    def compute_cost(parameters: Tensor) -> float:
        return float(_compute_penalty(residuals(parameters), outlier).sum() + (decay * parameters**2).sum())

    parameters = start.detach()
    history = [compute_cost(start)]
    if not history[0] < float("inf"):
        is_finite = residuals(start).isfinite()
        raise EosError(
            f"The fit cannot start: the initial cost is {history[0]}, "
            f"and {int((~is_finite).sum())} of {is_finite.numel()} residuals are not finite."
        )
    ridge = decay * torch.ones_like(parameters)
    normal = torch.diag(ridge)
    with make_progress_bar(steps, label) as progress_bar:
        for _ in progress_bar:
            normal, gradient = _assemble_normal_equations(linearize(parameters), ridge, outlier)
            gradient += ridge * parameters
            mean_diagonal = normal.diagonal().mean()
            scale = mean_diagonal * (normal.diagonal() / mean_diagonal + _DIAGONAL_FLOOR) ** marquardt
            accepted_step = _find_descent_step(
                compute_cost, parameters, history[-1], normal, gradient, damping, scale
            )
            if accepted_step is None:
                break
            parameters, new_cost, damping = accepted_step
            history.append(new_cost)
            progress_bar.set_postfix_str(f"cost {new_cost:.3g}", refresh=False)
            if (
                len(history) > _CONVERGENCE_WINDOW
                and history[-1 - _CONVERGENCE_WINDOW] - new_cost <= tolerance * new_cost
            ):
                break
    return Solution(parameters, history, normal, damping)


def _compute_penalty(residuals: Tensor, outlier: float | None) -> Tensor:
    """Return the squares, or the pseudo-Huber penalty in a form without cancellation."""
    if outlier is None:
        return residuals**2
    return 2 * residuals**2 / (1 + torch.sqrt(1 + (residuals / outlier) ** 2))


def _assemble_normal_equations(
    blocks: Iterable[tuple[Tensor, Tensor]], ridge: Tensor, outlier: float | None
) -> tuple[Tensor, Tensor]:
    normal = torch.diag(ridge)
    gradient = torch.zeros_like(ridge)
    for residuals, jacobian in blocks:
        if outlier is not None:
            weight = (1 + (residuals / outlier) ** 2) ** -0.25
            residuals = weight * residuals
            jacobian = weight[:, None] * jacobian
        gradient += residuals @ jacobian
        for start in range(0, len(ridge), _PANEL_ROW_COUNT):  # the lower triangle alone is half the work
            stop = start + _PANEL_ROW_COUNT
            normal[start:stop, :stop].addmm_(jacobian[:, start:stop].T, jacobian[:, :stop])
    return normal.tril() + normal.tril(-1).T, gradient


def _find_descent_step(
    compute_cost: Callable[[Tensor], float],
    parameters: Tensor,
    current_cost: float,
    normal: Tensor,
    gradient: Tensor,
    damping: float,
    scale: Tensor,
) -> tuple[Tensor, float, float] | None:
    """Return (parameters, cost, next damping) of the first damped step that lowers the cost, or None."""
    growth = 2.0
    for _ in range(_MAX_STEP_ATTEMPTS):
        damped = normal.clone()
        damped.diagonal().add_(damping * scale)
        cholesky_factor, failed = torch.linalg.cholesky_ex(damped)
        if not failed:
            step = -torch.cholesky_solve(gradient[:, None], cholesky_factor)[:, 0]
            new_cost = compute_cost(parameters + step)
            if new_cost < current_cost:
                gain_ratio = (current_cost - new_cost) / float(step @ (damping * scale * step - gradient))
                damping_factor = max(1 / 3, 1 - (2 * min(gain_ratio, 1.0) - 1) ** 3)
                return parameters + step, new_cost, max(damping * damping_factor, _MIN_DAMPING)
        damping = damping * growth
        growth = 2 * growth
    return None
