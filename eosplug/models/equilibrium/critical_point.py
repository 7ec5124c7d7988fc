"""The critical point of one branch of the free energy."""

import numpy as np
import torch
from numpy.polynomial import chebyshev

from eosplug.core.state import Array
from eosplug.models.derivatives import Branch, compute_gradients, make_leaf_tensor
from eosplug.models.equilibrium.tangents import evaluate_isotherms
from eosplug.models.model import to_float64_tensor

_NEWTON_STEPS = 30  # iteration limit
_DIFFERENCE_STEP = 1e-6  # in ln(rho) and ln(T), for the Jacobian
_MAX_CRITICAL_STEP = 0.1  # in ln(rho) and ln(T)
_CRITICAL_TOLERANCE = 1e-8  # of the last step in ln(rho) and ln(T), which leaves a far smaller error
# The polynomial in ln(rho) and ln(T) that gives the first estimate of a critical point.
_PATCH_NODE_COUNTS = (15, 8)
_PATCH_HALF_WIDTHS = (0.25, 0.05)
_PATCH_NEWTON_STEPS = 6


def _estimate_critical_point(branch: Branch, centre: Array) -> Array:
    """The critical (ln rho, ln T) of a polynomial through `branch` around `centre`, or else `centre`."""
    nodes = [chebyshev.chebpts1(count) for count in _PATCH_NODE_COUNTS]
    rho, temperature = (np.exp(c + w * z) for c, w, z in zip(centre, _PATCH_HALF_WIDTHS, nodes, strict=True))
    x_transform, y_transform = (np.linalg.inv(np.vander(z, increasing=True)) for z in nodes)
    with np.errstate(all="ignore"):
        energy = x_transform @ evaluate_isotherms(branch, rho, temperature).T @ y_transform.T
        dx, dy = (
            np.diag(np.arange(1.0, z.size), 1) / w for z, w in zip(nodes, _PATCH_HALF_WIDTHS, strict=True)
        )
        dp_drho = (dx + dx @ dx) @ energy
        residuals = np.array([dp_drho, dx @ dp_drho])
        series = np.array([residuals, dx @ residuals, residuals @ dy.T])
        offset = np.zeros(2)
        for _ in range(_PATCH_NEWTON_STEPS):
            x, y = (
                (v / w) ** np.arange(z.size)
                for v, w, z in zip(offset, _PATCH_HALF_WIDTHS, nodes, strict=True)
            )
            (f, g), (f_x, g_x), (f_y, g_y) = series @ y @ x
            offset -= np.array([f * g_y - g * f_y, g * f_x - f * g_x]) / (f_x * g_y - f_y * g_x)
    return centre + offset if (np.abs(offset) < _PATCH_HALF_WIDTHS).all() else centre


def solve_critical_point(branch: Branch, log_rho: float, temperature: float) -> tuple[float, float]:
    """ln(rho) and T, near the given ones, where dP/drho and its derivative vanish. NaN if there is none."""
    point = _estimate_critical_point(branch, np.array([log_rho, np.log(temperature)]))
    offsets = _DIFFERENCE_STEP * np.eye(2, 3, 1)  # the point itself, and one neighbour along each axis
    for _ in range(_NEWTON_STEPS):
        with torch.enable_grad():
            x, y = to_float64_tensor(point[:, None] + offsets)
            x = make_leaf_tensor(x)
            (a_x,) = compute_gradients(branch(x.exp(), y.exp()), x)
            dp_drho = a_x + compute_gradients(a_x, x)[0]
            residuals = torch.stack([dp_drho, *compute_gradients(dp_drho, x, create_graph=False)]).detach()
        jacobian = (residuals[:, 1:] - residuals[:, :1]) / _DIFFERENCE_STEP
        step = -torch.linalg.solve_ex(jacobian, residuals[:, 0])[0].numpy()
        point += np.clip(step, -_MAX_CRITICAL_STEP, _MAX_CRITICAL_STEP)
        if np.abs(step).max() < _CRITICAL_TOLERANCE:
            return float(point[0]), float(np.exp(point[1]))
    return np.nan, np.nan
