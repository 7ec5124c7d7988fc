"""The scorer of imports finds no error in a grid's own source, and measures a known one."""

import sys
from pathlib import Path

import numpy as np
import pytest

import eosplug
from eosplug.core.grid import Grid
from eosplug.raw.table import RawTable

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

import file_reference
from imports import sample_coolprop_grid, score_nodes


def test_reference_recovers_properties_of_water(tmp_path):
    """The expected values are those of IAPWS-95."""
    pytest.importorskip("CoolProp")
    rho = np.r_[np.geomspace(1e-5, 0.8, 40), np.linspace(0.85, 1.1, 20)]
    path = sample_coolprop_grid("Water", rho, np.arange(283.15, 400, 10), tmp_path / "water.csv")
    reference = file_reference.compute_reference(eosplug.formats.read(path))
    cubic = reference.ambient[-1]
    assert cubic.rho == pytest.approx(0.99705, rel=1e-3) and cubic.sound_speed == pytest.approx(
        1.4967, rel=0.01
    )
    assert file_reference.compute_boiling_point(reference.dome) == pytest.approx(372.76, abs=0.05)
    assert np.interp(373.15, reference.dome.temperature, reference.dome.latent_heat) == pytest.approx(
        2.2564, 2e-3
    )


def test_node_score_excludes_inconsistent_nodes_and_detects_other_gamma():
    rho = np.geomspace(1e-4, 1e-2, 7)
    temperature = np.geomspace(200, 2000, 7)
    energy = np.tile(7e-4 * temperature, (7, 1))
    grid = Grid("gas", "test", rho, temperature, 0.4 * rho[:, None] * energy, energy)
    grid.pressure[3, 3] *= 1.2
    valid_nodes = file_reference.compute_valid_nodes(grid, file_reference.compute_cell_residuals(grid))
    assert valid_nodes.sum() == 49 - 9 and not valid_nodes[2:5, 2:5].any()
    for gamma, expected in ((1.4, [1, 1, 1]), (1.41, [0, 0, 1])):
        gas = RawTable(Grid("gas", "test", rho, temperature, (gamma - 1) * rho[:, None] * energy, energy))
        assert score_nodes(grid, gas, valid_nodes) == expected
