"""Conservation in a closed or periodic box, with four materials that collide and shear."""

import numpy as np
import pytest

import hydro
from hydro.simulation import Simulation

AMBIENT = {"pressure": 1e-4, "temperature": 298.15}
CELLS = {1: 150, 2: 36, 3: 14}


def build_collision_case(build_materials, dimension_count, boundary, geometry="planar", cells=None):
    def make_sphere(material, center, radius, velocity):
        disc = hydro.Disc(center[:dimension_count], radius)
        return hydro.Region(material, disc=disc, velocity=velocity[:dimension_count], **AMBIENT)

    regions = [
        hydro.Region("air", **AMBIENT),
        make_sphere("lead", (5.5, 5.0, 4.5), 2.5, (0.0, 0.3, 0.0)),
        make_sphere("copper", (8.0, 7.0, 5.0), 1.5, (1.0, -0.5, 0.2)),
        make_sphere("tantalum", (1.6, 3.5, 4.0), 1.4, (3.0, 1.0, 0.5)),
    ]
    mesh = hydro.Mesh(
        [cells or CELLS[dimension_count]] * dimension_count,
        [0.1 * (geometry == "cylindrical")] * dimension_count,
        [10] * dimension_count,
        boundary,
        geometry,
    )
    return hydro.Case(3.0, mesh, build_materials("air", "lead", "copper", "tantalum", strength=True), regions)


@pytest.mark.parametrize(
    ("dimension_count", "boundary", "geometry"),
    [(dimension_count, boundary, "planar") for dimension_count in CELLS for boundary in ("periodic", "wall")]
    + [(1, "wall", "cylindrical"), (1, "wall", "spherical"), (2, "wall", "axisymmetric")],
)
def test_closed_box_conserves_mass_momentum_and_energy(
    dimension_count, boundary, geometry, build_materials, run_and_check_conservation
):
    case = build_collision_case(build_materials, dimension_count, boundary, geometry)
    initial_totals = Simulation(case).compute_totals()
    simulation = run_and_check_conservation(case)
    final_totals = simulation.compute_totals()
    assert simulation.extract_fields().plastic_strain.max() > 0.1
    np.testing.assert_allclose(final_totals.mass, initial_totals.mass, rtol=1e-12)
    np.testing.assert_allclose(final_totals.energy, initial_totals.energy, rtol=1e-13)
    # Walls exert an impulse, which `run_and_check_conservation` has accounted for.
    if boundary == "periodic":
        np.testing.assert_allclose(final_totals.momentum, initial_totals.momentum, rtol=1e-13)


def test_state_is_independent_of_thread_count(build_materials):
    runs = [
        Simulation(build_collision_case(build_materials, 2, "outflow", cells=160), threads)
        for threads in (1, 3)
    ]
    for simulation in runs:
        simulation.advance_to(0.4)
    np.testing.assert_equal(*(simulation.get_state() for simulation in runs))
