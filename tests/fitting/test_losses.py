import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, directed_hausdorff

from eosplug import EosError
from eosplug.fitting.corrections import losses

P, Q = torch.tensor(np.random.default_rng(0).normal(size=(2, 80, 4)))


def test_hausdorff_matches_scipy():
    expected = max(directed_hausdorff(P, Q)[0], directed_hausdorff(Q, P)[0]) ** 2
    assert losses.compute_hausdorff_loss(P, Q).item() == pytest.approx(expected)


def test_soft_losses_match_dense_formulae():
    distance = cdist(P, Q)
    weight = np.exp(-100 * distance)
    expected = np.mean((distance * weight).sum(1) / weight.sum(1))
    assert losses.compute_soft_hausdorff_loss(P, Q).item() == pytest.approx(expected)
    source = P + torch.tensor([1.0, 2.0, 5.0, 5.0])
    assert losses.compute_anchored_hausdorff_loss(P, Q, source, weight=2).item() == pytest.approx(
        expected + 10
    )


@pytest.mark.parametrize("name", losses.LOSSES)
def test_loss_is_permutation_invariant_except_l2(name):
    loss = losses.get_loss(name)
    assert torch.isclose(loss(P, Q, P), loss(P, Q.flip(0), P)) == (name != "l2")


def test_sinkhorn_approaches_optimal_assignment():
    cost = cdist(P, Q, "sqeuclidean")
    assert losses.compute_sinkhorn_divergence(P, Q).item() == pytest.approx(
        cost[linear_sum_assignment(cost)].mean(), rel=0.05
    )
    assert losses.compute_sinkhorn_divergence(P, P).item() == pytest.approx(0, abs=1e-12)


def test_sinkhorn_measures_translation():
    cloud = torch.tensor(np.random.default_rng(1).uniform(size=(3000, 2)))
    shift = torch.tensor([0.3, -0.4], dtype=torch.float64, requires_grad=True)
    loss = losses.compute_sinkhorn_divergence(cloud + shift, cloud, cluster_count=128)
    loss.backward()
    assert loss.item() == pytest.approx(0.25, rel=0.02)
    np.testing.assert_allclose(shift.grad, [0.6, -0.8], rtol=0.02)


def test_losses_use_under_two_gigabytes_for_100000_points():
    script = """
import pathlib, torch
from eosplug.fitting.corrections import losses
x = torch.rand(2, 100_000, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
image, target = torch.cat([x, x.sin()], dim=-1).requires_grad_()
for loss in losses.LOSSES.values():
    assert torch.autograd.grad(loss(image, target, target), image)[0].abs().sum() > 0
# Not ru_maxrss, which starts from the peak of the parent process.
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    kilobytes = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert int(kilobytes) < 2e6


def test_get_loss_rejects_unknown_name():
    with pytest.raises(EosError, match="Did you mean 'sinkhorn'"):
        losses.get_loss("sinkorn")
