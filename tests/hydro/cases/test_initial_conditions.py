"""Initial volume fractions against areas and volumes from geometry."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hydro
from eosplug import EosError
from hydro.case.initial_conditions import find_tracer_materials, initialize_regions

GASES = {name: hydro.Material("ideal-gas(gamma=1.4)") for name in "abc"}
STATE = {"rho": 2.0, "energy": 3.0}


def make_case(mesh, *regions, **options):
    background = hydro.Region("a", rho=1.0, energy=1.0)
    return hydro.Case(1.0, mesh, GASES, [background, *regions], **options)


def make_unit_mesh(dimension_count, cells=40, geometry="planar"):
    return hydro.Mesh(
        [cells] * dimension_count, [0] * dimension_count, [1] * dimension_count, geometry=geometry
    )


LOBES = [{"amplitude": 0.05, "number": 7, "phase": 20}]
RIPPLE = [{"amplitude": 0.1, "wavelength": 4.0}]


@pytest.mark.parametrize(
    ("mesh", "shape", "volume"),
    [
        (make_unit_mesh(2), {"box": {"lower": [0.11, 0.2], "upper": [0.52, 0.93]}}, 0.41 * 0.73),
        (
            make_unit_mesh(2),
            {"disc": {"center": [0.5, 0.5], "radius": 0.3, "modes": LOBES}},
            np.pi * (0.09 + 0.05**2 / 2),
        ),
        (
            make_unit_mesh(2),
            {"shell": {"center": [0, 0], "inner": 0.6, "outer": 0.61}},
            np.pi / 4 * (0.61**2 - 0.36),
        ),
        (
            make_unit_mesh(2),
            {"surface": {"position": 0.5, "axis": "y", "side": "below", "modes": RIPPLE}},
            0.5 + 0.2 / np.pi,
        ),
        (make_unit_mesh(3, 20), {"disc": {"center": [0.5] * 3, "radius": 0.3}}, 4 / 3 * np.pi * 0.027),
        (
            make_unit_mesh(2, 40, "axisymmetric"),
            {"disc": {"center": [0, 0.5], "radius": 0.3}},
            4 / 3 * np.pi * 0.027,
        ),
        (
            make_unit_mesh(1, 40, "spherical"),
            {"disc": {"center": [0], "radius": 0.31}},
            4 / 3 * np.pi * 0.31**3,
        ),
    ],
)
def test_volume_fractions_sum_to_shape_volume(mesh, shape, volume):
    initial_state = initialize_regions(make_case(mesh, hydro.Region("b", **STATE, **shape)))
    assert initial_state.volume_fraction.sum(axis=0) == pytest.approx(1, abs=1e-14)
    assert (initial_state.volume_fraction[1] * mesh.compute_volumes()).sum() == pytest.approx(
        volume, rel=2e-3
    )
    assert initial_state.internal_energy[1] == pytest.approx(6 * initial_state.volume_fraction[1])


def test_adjacent_shells_leave_no_background():
    inner = hydro.Region("b", **STATE, disc=hydro.Disc([0, 0], 0.5))
    outer = hydro.Region("c", **STATE, shell=hydro.Shell([0, 0], 0.5, 2.0))
    assert not initialize_regions(make_case(make_unit_mesh(2), inner, outer)).volume_fraction[0].any()


@given(st.floats(0.05, 0.95), st.integers(0, 2))
def test_plane_volume_fraction_is_independent_of_axis(position, axis):
    def compute_fraction(dimension_count, name):
        return initialize_regions(
            make_case(
                make_unit_mesh(dimension_count, 3),
                hydro.Region("b", **STATE, surface=hydro.Surface(position, name)),
            )
        )[0][1]

    assert np.moveaxis(compute_fraction(3, "xyz"[axis]), axis, 0)[:, 2, 1] == pytest.approx(
        compute_fraction(1, "x"), abs=1e-14
    )


@given(st.integers(0, 11), st.integers(1, 12))
def test_block_state_equals_slice_of_full_mesh(start, stop):
    disc = make_case(
        make_unit_mesh(2, 12), hydro.Region("b", **STATE, disc=hydro.Disc([0.5, 0.5], 0.3), radial_velocity=2)
    )
    block = slice(start, 12), slice(0, stop)
    for block_values, full_values in zip(
        initialize_regions(disc, block), initialize_regions(disc), strict=True
    ):
        assert np.array_equal(block_values, full_values[:, *block])


def test_momentum_combines_radial_velocity_and_density_function():
    radial = hydro.Radial(-3.0, center=[0, 0], radius=0.5, power=-1)
    mesh = make_unit_mesh(2)
    initial_state = initialize_regions(
        make_case(mesh, hydro.Region("b", rho=lambda x, y: 1 + x * y, energy=1, radial_velocity=radial))
    )
    x, y = np.meshgrid(*mesh.compute_centers(), indexing="ij")
    assert initial_state.momentum == pytest.approx((1 + x * y) * -1.5 * np.array([x, y]) / (x**2 + y**2))


def test_tracers_take_material_of_last_region():
    tracers = [hydro.Tracer([0.2]), hydro.Tracer([0.8])]
    layered = make_case(
        make_unit_mesh(1), hydro.Region("c", **STATE, surface=hydro.Surface(0.5)), tracers=tracers
    )
    assert find_tracer_materials(layered).tolist() == [0, 2]


def test_initialization_rejects_uncovered_point():
    half = hydro.Case(
        1.0, make_unit_mesh(1, 4), GASES, [hydro.Region("a", **STATE, box=hydro.Box([0], [0.3]))]
    )
    with pytest.raises(EosError, match=r"No region covers the point \(0.625\)"):
        initialize_regions(half)
