"""A mixed cell holds only the materials that are in it, however many the case has."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import hydro
from hydro.simulation import Simulation

VELOCITY = 1.0
LAYERS_START = 0.2


def build_layers_case(gas, layer_count, layer_width, cells):
    """Layers of unequal density, each its own material, move with a gas at uniform pressure."""
    order = np.random.default_rng(0).permutation(layer_count)
    state = {"velocity": [VELOCITY, 0.0][: len(cells)]}
    regions = [hydro.Region("background", rho=1.0, energy=2.5, **state)]
    for layer, k in enumerate(order):
        lower, upper = LAYERS_START + layer_width * np.array([layer, layer + 1])
        box = hydro.Box([lower, -1.0][: len(cells)], [upper, 2.0][: len(cells)])
        regions.append(hydro.Region(f"layer{k}", rho=1.0 + k, energy=2.5 / (1 + k), box=box, **state))
    names = ["background", *(f"layer{k}" for k in range(layer_count))]
    mesh = hydro.Mesh(cells, [0] * len(cells), [1] * len(cells), "periodic")
    return hydro.Case(0.3, mesh, dict.fromkeys(names, hydro.Material(gas)), regions)


@pytest.mark.parametrize("cells", [[50], [50, 3]])
def test_many_layers_in_few_cells_move_with_the_flow(cells, ideal_gas, run_and_check_conservation):
    case = build_layers_case(ideal_gas, 40, 0.002, cells)  # ten in a cell
    simulation = run_and_check_conservation(case)
    fields = simulation.extract_fields()
    assert fields.pressure == pytest.approx(1.0, rel=1e-11)
    assert fields.velocity[0] == pytest.approx(VELOCITY, rel=1e-11)
    fractions = fields.volume_fraction.reshape(41, 50, -1)[..., 0]
    for region in case.regions[1:]:
        center = np.average(
            case.mesh.compute_centers()[0], weights=fractions[case.get_material_index(region.material)]
        )
        expected = 0.5 * (region.box.lower[0] + region.box.upper[0]) + VELOCITY * case.end_time
        assert center == pytest.approx(expected, abs=2 * case.mesh.spacing[0])


def test_absent_materials_change_neither_result_nor_storage(ideal_gas):
    case = build_layers_case(ideal_gas, 3, 0.113, [64, 64])
    absent = {f"absent{k}": hydro.Material(ideal_gas) for k in range(200)}
    states = []
    byte_counts = []
    for materials in (case.materials, case.materials, absent | case.materials):  # the first loads the kernels
        tracemalloc.start()
        simulation = Simulation(replace(case, materials=materials))
        simulation.advance_to(0.02)
        byte_counts.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        states.append(simulation.get_state())
    for name in ("cells.fields", "mixed.cells", "mixed.parts"):
        assert np.array_equal(states[1][name], states[2][name])
    assert byte_counts[2] - byte_counts[1] < 30e3 * len(absent)  # a material's parameters take 17 kB


def test_restored_state_of_many_layers_continues_bit_for_bit(ideal_gas):
    case = build_layers_case(ideal_gas, 40, 0.002, [50])
    original, restored = Simulation(case), Simulation(case)
    original.advance_to(0.1)
    state = original.get_state()
    restored.restore_state(state | {name: state[name][::-1] for name in state if name.startswith("mixed.")})
    for simulation in (original, restored):
        simulation.advance_to(0.2)
    for name, expected in original.get_state().items():
        assert np.array_equal(restored.get_state()[name], expected), name
