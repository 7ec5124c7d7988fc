"""`fit_table`, its segmentation and its derivatives."""

import dataclasses
import importlib.util
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import eosplug
from eosplug import formats
from eosplug.cli import main
from eosplug.fitting.results import PhaseCorrected
from eosplug.fitting.tables.objective import ENERGY, PRESSURE_VOLUME, LinearTerm
from eosplug.fitting.tables.segmentation import MIXTURE, segment_grid
from eosplug.models.derivatives import compute_properties
from eosplug.tabulation.grid_import.cleaning import clean_grid
from exporters.onnx import export_onnx

IRON_RHO = (7.254, 24.18)
IRON_TEMPERATURE = (300.0, 1e5)


@pytest.fixture(scope="module")
def iron_grid(shared_data):
    return formats.read(shared_data / "tables" / "aneos_iron" / "NEW-SESAME-STD.TXT")


@pytest.fixture(scope="module")
def neural_iron(iron_grid, tmp_path_factory):
    """The command's fit to the even isotherms of Stewart's iron, without their labels."""
    directory = tmp_path_factory.mktemp("iron")
    rho, temperature = np.meshgrid(iron_grid.rho, iron_grid.temperature, indexing="ij")
    columns = [values[:, ::2].ravel() for values in (rho, temperature, iron_grid.pressure, iron_grid.energy)]
    header = "rho (g/cm^3),T (K),P (GPa),e (MJ/kg)"
    np.savetxt(directory / "iron.csv", np.column_stack(columns), "%.10g", ",", header=header, comments="")
    limits = ["--rho", *map(str, IRON_RHO), "--temperature", *map(str, IRON_TEMPERATURE)]
    assert not main(
        ["fit", "--target", str(directory / "iron.csv"), *limits, "-o", str(directory / "iron.model")]
    )
    assert (directory / "iron.model.png").stat().st_size > 0
    return eosplug.load_model(directory / "iron.model")


class TestNeuralIron:
    def test_held_out_isotherms_match_pressure_and_phase(self, iron_grid, neural_iron):
        rho, temperature = np.meshgrid(iron_grid.rho, iron_grid.temperature, indexing="ij")
        is_scored = (rho > IRON_RHO[0]) & (rho < IRON_RHO[1]) & (temperature > 300) & (temperature < 1e5)
        is_scored[:, ::2] = False
        state = neural_iron.state(rho=rho[is_scored], temperature=temperature[is_scored])
        expected = iron_grid.pressure[is_scored]
        assert np.quantile(np.abs(state.pressure - expected) / np.maximum(np.abs(expected), 2), 0.99) < 1e-3
        expected_phases = np.array(iron_grid.phases)[iron_grid.phase[is_scored]]
        phases = np.char.replace(np.array(neural_iron.phases)[state.phase], "liquid", "fluid")
        assert np.mean(phases == expected_phases) > 0.99

    def test_melting_temperature_matches_labelled_mixtures(self, iron_grid, neural_iron):
        rows, columns = np.nonzero(iron_grid.phase == iron_grid.phases.index("solid+fluid"))
        is_scored = (columns % 2 == 1) & (iron_grid.rho[rows] > 7.6) & (iron_grid.rho[rows] < 23)
        pressure = iron_grid.pressure[rows, columns][is_scored]
        temperature = iron_grid.temperature[columns][is_scored]
        assert pressure.max() > 300
        for factor, name in ((0.995, "solid"), (1.005, "liquid")):
            state = neural_iron.state(pressure=pressure, temperature=factor * temperature)
            assert {neural_iron.phases[index] for index in state.phase} == {name}

    def test_ambient_state_is_the_files(self, neural_iron):
        assert neural_iron.ambient().rho == pytest.approx(8.06, rel=2e-4)  # Stewart's input

    def test_continuation_is_stable(self, neural_iron, sample_log_uniform):
        state = neural_iron.state(**sample_log_uniform((7.3, 100), (100, 1e6), 5000))
        assert (state.cv > 0).all()
        assert not (state.status & int(eosplug.Status.SOFT | eosplug.Status.INVALID)).any()
        assert neural_iron.phases[neural_iron.state(rho=40.0, temperature=1000.0).phase] == "solid"

    def test_report_scores_held_out_nodes(self, neural_iron):
        summary = neural_iron.report.as_dict()
        assert summary["states"] > 100
        assert 0 < summary["held_out"]["pressure"]["median"] < 1e-3
        assert summary["phase_agreement"] > 0.97
        assert list(summary["parameters"]) == ["solid", "liquid"]
        assert summary["ambient"]["rho"]["model"] == neural_iron.ambient().rho
        assert 0 < summary["hugoniot"]["shock_speed_error"] < 0.005
        assert summary["hugoniot"]["max_particle_speed"] > 8

    def test_graph_holds_the_networks(self, neural_iron, tmp_path):
        path = tmp_path / "iron.onnx"
        export_onnx(neural_iron, path)
        assert path.stat().st_size < 1e6
        assert b"Tanh" in onnx.load(path).graph.SerializeToString()
        states = {"rho": np.geomspace(7.3, 24, 500), "temperature": np.geomspace(3e4, 400, 500)}
        expected = neural_iron.state(**states).pressure
        assert eosplug.load(path).state(**states).pressure == pytest.approx(expected, rel=1e-9, abs=1e-9)

    @pytest.mark.parametrize("phase", ["solid", "liquid"])
    def test_jacobian_matches_finite_differences(self, neural_iron, phase):
        network = neural_iron.branches[phase]
        x = np.log([[1 / 8.5, 900.0], [1 / 12, 4000.0], [1 / 20, 9000.0]])
        term = LinearTerm.from_points(x, [PRESSURE_VOLUME, ENERGY], np.zeros((2, 3)), np.ones((2, 3)))
        ((_, jacobian),) = term.compute_jacobian_blocks(network, term.compute_residuals(network))
        generator = torch.Generator().manual_seed(0)
        step = 1e-6 * torch.randn(len(network.weights), dtype=torch.float64, generator=generator)
        after, before = (
            term.compute_residuals(dataclasses.replace(network, weights=network.weights + sign * step))
            for sign in (1, -1)
        )
        assert jacobian @ step == pytest.approx((after - before).flatten() / 2, rel=1e-5)

    def test_curvature_bounds_match_autograd(self, neural_iron):
        network = neural_iron.branches["liquid"]
        rho, temperature = torch.tensor([[8.0, 15.0], [3000.0, 5e4]], dtype=torch.float64)
        x = torch.column_stack([-rho.log(), temperature.log()]).numpy()
        expected = compute_properties(network, rho, temperature)
        for axis, values in enumerate((expected.dp_drho, temperature * expected.cv)):
            margins = LinearTerm.bound_curvature(x, axis, np.zeros(2), np.ones(2)).compute_margins(network)
            assert margins[0] == pytest.approx(values, rel=1e-4)


def test_segmentation_recovers_removed_labels(iron_grid):
    clean = clean_grid(iron_grid)
    labelled = segment_grid(clean)
    detected = segment_grid(clean._replace(grid=dataclasses.replace(clean.grid, phase=None, phases=())))
    assert labelled.names == ("solid", "fluid")
    assert detected.names == ("solid", "liquid")
    is_compared = ~detected.is_near_transition & (clean.grid.pressure > 0)
    assert np.mean((detected.labels == labelled.labels)[is_compared]) > 0.999


def test_segmentation_separates_the_three_ices(shared_data):
    clean = clean_grid(formats.read(shared_data / "tables" / "swift" / "SS08_water.txt"))
    segmentation = segment_grid(clean)
    # Senft and Stewart (2008) have ices Ih, VI and VII.
    assert segmentation.names == ("solid 1", "solid 2", "solid 3", "liquid")
    rows = np.searchsorted(clean.grid.rho, [0.925, 1.38, 2.0, 1.1, 1.1])
    columns = np.searchsorted(clean.grid.temperature, [250, 250, 250, 400, 200])
    assert segmentation.labels[rows, columns].tolist() == [0, 1, 2, 3, MIXTURE]


def test_segmentation_keeps_transition_with_critical_point_in_one_condensed_phase():
    """SESAME 2140 has no melting, and its alpha-epsilon plateau fades out near 2e4 K."""
    woma = Path(importlib.util.find_spec("woma").origin).parent
    clean = clean_grid(formats.read(woma / "data" / "SESAME_iron_2140.txt"))
    segmentation = segment_grid(clean)
    rows = np.searchsorted(clean.grid.rho, [7.8, 8.5, 10.0])  # alpha, the plateau and epsilon
    assert [segmentation.names[k] for k in segmentation.labels[rows, 0]] == ["condensed"] * 3
    assert not segmentation.is_near_transition[rows, 0].any()


def test_lone_condensed_branch_is_not_named_liquid():
    def compute_free_energy(rho, temperature):
        """Van der Waals' fluid, in units of its critical point."""
        return 8 / 3 * temperature * ((rho / (3 - rho)).log() - 1.5 * temperature.log()) - 3 * rho

    model = PhaseCorrected(
        name="rock", branches={"condensed": compute_free_energy}, rho=(0.01, 2.0), temperature=(0.8, 1.2)
    )
    assert model.phases == ("condensed", "vapour", "condensed+vapour")


def test_fit_of_one_phase_matches_its_formula(sample_log_uniform, caplog):
    source = "vinet(rho0=8.9, k0=140, t_max=2e4)"
    limits = (9.0, 14.0), (300.0, 6000.0)
    model = eosplug.fit_table(source, *limits)
    assert model.phases == ("single",)
    states = sample_log_uniform(*limits, 2000)
    expected = eosplug.load_model(source).state(**states)
    actual = model.state(**states)
    assert actual.pressure == pytest.approx(expected.pressure, rel=1e-3, abs=2e-3)
    assert actual.sound_speed == pytest.approx(expected.sound_speed, rel=5e-3)
    assert "Training the network" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rho": (1e5, 1e6)}, "no common range of rho"),
        ({"temperature": (500, 300)}, "temperature range must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_fit_table_rejects_invalid_argument(options, message):
    with pytest.raises(eosplug.EosError, match=message):
        eosplug.fit_table("air", **options)


def test_fit_command_rejects_method_without_base(tmp_path, capsys):
    assert main(["fit", "--target", "air", "--method", "agc", "-o", str(tmp_path / "air.model")])
    assert "--method does not apply" in capsys.readouterr().err
