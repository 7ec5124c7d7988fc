import numpy as np
import pytest
import torch

from eosplug import EosError
from eosplug.optimize.levenberg_marquardt import minimize_least_squares


def minimize_residuals(residuals, start, **options):
    start = torch.tensor(start, dtype=torch.float64)
    jacobian = torch.func.jacfwd(residuals)
    return minimize_least_squares(residuals, lambda x: [(residuals(x), jacobian(x))], start, **options)


def test_optimizer_minimizes_rosenbrock_function():
    solution = minimize_residuals(lambda p: torch.stack([10 * (p[1] - p[0] ** 2), 1 - p[0]]), [-1.2, 1.0])
    np.testing.assert_allclose(solution.parameters, 1.0, atol=1e-10)
    assert np.all(np.diff(solution.history) < 0)


def test_row_blocks_give_ridge_solution():
    rng = np.random.default_rng(0)
    matrix = torch.tensor(rng.normal(size=(900, 300)))
    data = torch.tensor(rng.normal(size=900))
    solution = minimize_least_squares(
        lambda p: matrix @ p - data,
        lambda p: zip((matrix @ p - data).split(200), matrix.split(200), strict=True),
        torch.zeros(300, dtype=torch.float64),
        decay=3.0,
    )
    normal = matrix.T @ matrix + 3 * torch.eye(300)
    np.testing.assert_allclose(solution.normal, normal, atol=1e-9)
    np.testing.assert_allclose(solution.parameters, np.linalg.solve(normal, matrix.T @ data), atol=1e-8)


def test_outlier_penalty_is_linear():
    data = torch.tensor([1.0, 2.0, 3.0, 4.0, 1000.0], dtype=torch.float64)
    assert minimize_residuals(
        lambda p: p - data, [0.0], outlier=1e-3, tolerance=0
    ).parameters.item() == pytest.approx(3, 1e-3)


def test_optimizer_rejects_nonfinite_start():
    with pytest.raises(EosError, match="initial cost is nan, and 1 of 1 residuals"):
        minimize_residuals(torch.log, [-1.0])
