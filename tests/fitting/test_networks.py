import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd.functional import jacobian

from eosplug.fitting.henon import HenonMap, HenonNet, Point, UntiedNet
from eosplug.fitting.networks import BiLipschitz, Mlp, Multiscale
from eosplug.models.jets import Jet, multiply_matrix_vector

SEEDS = st.integers(0, 2**32)


def draw_normal(seed, *shape):
    return torch.tensor(np.random.default_rng([seed, *shape]).normal(size=shape))


def assert_close(actual, expected, tolerance=1e-12):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=tolerance)


def make_multiscale(*hidden):
    return Multiscale(
        Mlp(hidden),
        draw_normal(1, 2),
        1 + draw_normal(2, 2) ** 2,
        draw_normal(3, 3),
        0.3 * draw_normal(4, 3, 2),
    )


NETS = [
    HenonNet(3 * (Mlp((5, 5)),)),
    HenonNet(2 * (BiLipschitz(6),)),
    UntiedNet((make_multiscale(3), make_multiscale(4, 3), Mlp((3,)), make_multiscale(3))),
]


@pytest.mark.parametrize("potential", [Mlp((4,)), Mlp((5, 4, 3)), make_multiscale(4, 3), BiLipschitz(5)])
def test_derivatives_match_autograd(potential):
    weights = draw_normal(0, potential.size)
    x = draw_normal(1, 7, 2).requires_grad_()
    value, gradient, hessian = potential.compute_derivatives(weights, x, 2)
    (expected,) = torch.autograd.grad(value.sum(), x, create_graph=True)
    assert_close(gradient.detach(), expected.detach())
    for k in range(2):
        assert_close(
            hessian[:, k].detach(), torch.autograd.grad(expected[:, k].sum(), x, retain_graph=True)[0]
        )


@pytest.mark.parametrize("potential", [Mlp((4,)), Mlp((5, 4, 3)), make_multiscale(4, 3)])
def test_sensitivity_matches_autograd(potential):
    weights = draw_normal(0, potential.size)
    x = draw_normal(1, 5, 2)
    a = draw_normal(2, 3, 5)
    b = draw_normal(3, 3, 5, 2)

    def compute_rows(weights):
        value, gradient = potential.compute_derivatives(weights, x, 1)
        return a * value + (b * gradient).sum(-1)

    assert_close(potential.sensitivity(weights, x, a, b), jacobian(compute_rows, weights))


def make_flat_map(net, weights):
    def apply_network(p):
        image = net(weights, Point(p[None, :2], p[None, 2:4], p[4:]))
        return torch.cat([image.x[0], image.y[0], image.z])

    return apply_network


@pytest.mark.parametrize("net", NETS)
@pytest.mark.parametrize("seed", range(5))
def test_network_preserves_symplectic_and_contact_forms(net, seed):
    mapped = make_flat_map(net, 0.4 * draw_normal(seed, net.size))
    p = draw_normal(seed, 5)
    map_jacobian = jacobian(mapped, p)
    image = mapped(p)
    assert (image - p).abs().max() > 1e-3
    omega = torch.tensor(np.kron([[0.0, 1.0], [-1.0, 0.0]], np.eye(2)))
    assert_close(map_jacobian[:4, :4].T @ omega @ map_jacobian[:4, :4], omega)

    def compute_contact_form(p):
        return torch.cat([-p[2:4], torch.tensor([0.0, 0.0, 1.0])])

    assert_close(compute_contact_form(image) @ map_jacobian, compute_contact_form(p))


@pytest.mark.parametrize("net", NETS)
@given(seed=SEEDS)
def test_network_inverse_recovers_input(net, seed):
    weights = 0.3 * draw_normal(seed, net.size)
    point = Point(draw_normal(0, 9, 2), draw_normal(1, 9, 2), draw_normal(2, 9))
    for actual, expected in zip(net.apply_inverse(weights, net(weights, point)), point, strict=True):
        assert_close(actual, expected, 1e-10)


@pytest.mark.parametrize("net", NETS)
def test_initial_network_is_identity(net):
    p = draw_normal(0, 5)
    assert_close(make_flat_map(net, net.initial(torch.Generator().manual_seed(0)))(p), p)


def test_shift_and_constant_potential_preserve_z():
    net = HenonNet((Mlp((3,)),))
    p = draw_normal(0, 5)
    weights = net.initial(torch.Generator().manual_seed(0))
    weights[-3:] = torch.tensor([0.7, 1.5, -2.0])  # the output's bias, then the shift
    assert_close(make_flat_map(net, weights)(p), p)


@given(seed=SEEDS, size=st.floats(0.1, 30))
def test_lipschitz_bound_holds_for_map_and_inverse(seed, size):
    potential = BiLipschitz(4, sigma_max=1.5, c_max=0.8)
    step = HenonMap(potential, size * draw_normal(seed, potential.size), draw_normal(seed, 2))
    first = draw_normal(seed, 500, 4)
    second = first + draw_normal(seed + 1, 500, 4) * torch.logspace(-4, 0, 500)[:, None]
    images = [torch.cat(step(Point(p[:, :2], p[:, 2:], p[:, 0]))[:2], dim=1) for p in (first, second)]
    ratio = (images[0] - images[1]).norm(dim=1) / (first - second).norm(dim=1)
    assert 1 / potential.lipschitz <= ratio.min() <= ratio.max() <= potential.lipschitz


def test_curvature_bound_is_tight():
    potential = BiLipschitz(1, inputs=1, sigma_max=1.5, c_max=0.8)
    saturated = torch.tensor([1.0, 1.0, 30.0, 0.0, 30.0], dtype=torch.float64)
    hessian = potential.compute_derivatives(saturated, torch.linspace(-2, 2, 4001).double()[:, None], 2)[2]
    assert 1 + hessian.abs().max() == pytest.approx(potential.lipschitz, rel=1e-5)


def evaluate_sample_jet(x):
    return Jet(x, *Mlp((4,)).compute_derivatives(0.5 * draw_normal(7, 17), x, 2))


@pytest.mark.parametrize("net", NETS)
def test_push_returns_derivatives_of_image(net):
    weights = 0.2 * draw_normal(0, net.size)
    x = draw_normal(1, 6, 2)
    step = 1e-6 * draw_normal(2, 6, 2)
    (before, _), (image, x_jacobian), (after, _) = (
        net.push_forward(weights, evaluate_sample_jet(x + k * step)) for k in (-1, 0, 1)
    )
    assert_close(after.x - before.x, 2 * multiply_matrix_vector(x_jacobian, step), 1e-13)
    assert_close(after.z - before.z, (image.y * (after.x - before.x)).sum(-1), 1e-13)
    assert_close(after.y - before.y, multiply_matrix_vector(image.hessian, after.x - before.x), 1e-13)


def test_sensitivity_matches_hamiltonian_flow():
    net = NETS[2]
    jet = evaluate_sample_jet(draw_normal(1, 6, 2))
    weights = 0.2 * draw_normal(0, net.size)
    change = 1e-7 * draw_normal(1, net.size)
    image = net.push_forward(weights, jet)[0]
    moved = net.push_forward(weights + change, jet)[0]
    a = draw_normal(2, 1, 6)
    b = draw_normal(3, 1, 6, 2)
    c = draw_normal(4, 1, 6, 2)
    actual = net.sensitivity(weights, jet, a, b, multiply_matrix_vector(image.hessian, b) - c) @ change
    fixed = moved.evaluate_taylor(image.x)
    expected = a * (fixed.z - image.z) + (b * (fixed.y - image.y) + c * (moved.x - image.x)).sum(-1)
    assert_close(actual / 1e-7, expected / 1e-7, 1e-4)
