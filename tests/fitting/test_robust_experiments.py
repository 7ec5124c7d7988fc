"""Fits to shots with a large model error, outliers, porosity and unused data."""

import numpy as np
import pytest

import eosplug
from eosplug import EosError
from eosplug.fitting.experiments.bands import predict_shock_speed
from eosplug.fitting.experiments.data import ExperimentReader
from eosplug.fitting.experiments.inference import infer_posterior
from eosplug.fitting.experiments.posterior import compute_band

UP = np.linspace(0.3, 2.5, 9)
TRUTH = 5.33 + 1.34 * UP


def load_solid(c0=5.33):
    return eosplug.load_model(f"mie-gruneisen(rho0=2.7, c0={c0}, s=1.34, gamma0=2.0, t_max=3e4)")


def make_reader(source, base=None, **options):
    base = base or load_solid()
    return ExperimentReader(source, base, base.ambient(), None, None, **options)


def fit_shots(base, source):
    model, posterior = infer_posterior(base, base.ambient(), make_reader(source, base).read_shots())
    return compute_band(predict_shock_speed(model, UP), posterior.covariance, 0.9), posterior.notes


def measure_speeds(seed):
    return TRUTH * (1 + 0.003 * np.random.default_rng(seed).standard_normal(len(UP)))


@pytest.mark.parametrize("c0", [2.0, 3.0])
def test_band_covers_truth_despite_large_model_error(c0):
    covered = []
    for seed in range(3):
        (_, low, high), notes = fit_shots(
            load_solid(c0), {"particle_speed": UP, "shock_speed": measure_speeds(seed)}
        )
        assert (high - low < 0.025 * TRUTH).all()
        assert len(notes) == 1 and "prior was widened" in notes[0]
        covered.append((low < TRUTH) & (high > TRUTH))
    assert np.mean(covered) >= 0.75


@pytest.mark.parametrize(
    ("c0", "outlier_rows", "error"), [(5.8, [4], ""), (5.8, [8], "0.02"), (3.0, [2], ""), (5.33, [0, 5], "")]
)
def test_outliers_are_reported_and_do_not_bias_fit(tmp_path, c0, outlier_rows, error):
    speeds = measure_speeds(1)
    speeds[outlier_rows] += 2.0
    rows = "".join(f"{up},{speed},{error}\n" for up, speed in zip(UP, speeds, strict=True))
    (tmp_path / "shots.csv").write_text(f"up (km/s),Us (km/s),dUs\n{rows}")
    (value, _, _), notes = fit_shots(load_solid(c0), tmp_path / "shots.csv")
    locations = [note.partition(":")[0] for note in notes if "outlier" in note]
    assert locations == [f"shots.csv, line {row + 2}" for row in outlier_rows]
    assert value == pytest.approx(TRUTH, rel=0.01)


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        ("Porosity (%)", "20"),
        ("porosity", "0.2"),
        ("φ", "20%"),
        ("Sample porosity [vol%]", "20"),
        ("%TMD", "80"),
        ("distension", "1.25"),
        ("rho0 (g/cc),Porosity (%)", "2.16,20"),
        ("rho0 (g/cc),Porosity (%)", "2.7,20"),
    ],
)
def test_porosity_sets_initial_density(tmp_path, headers, cells):
    (tmp_path / "shots.csv").write_text(f"up (km/s),Us (km/s),{headers}\n1,4,{cells}\n", encoding="utf-8")
    ((conditions, _),) = make_reader(tmp_path / "shots.csv").read_shots()
    assert conditions.initial_density == pytest.approx([2.16], rel=1e-4)


@pytest.mark.parametrize(
    ("headers", "cells", "message"),
    [("Porosity", "20", "percentage"), ("rho0 (g/cc),Porosity (%)", "1.5,20", "contradicts")],
)
def test_reader_rejects_impossible_porosity(tmp_path, headers, cells, message):
    (tmp_path / "shots.csv").write_text(f"up (km/s),Us (km/s),{headers}\n1,4,{cells}\n")
    with pytest.raises(EosError, match=f"line 2: .*{message}"):
        make_reader(tmp_path / "shots.csv").read_shots()


def test_reader_accepts_porous_density_below_base_range():
    ((conditions, _),) = make_reader(
        {"particle_speed": [2], "shock_speed": [4], "initial_density": [1.5]}
    ).read_shots()
    assert conditions.initial_density[0] == 1.5 < load_solid().rho_range[0]


def test_reader_logs_used_rows_and_unused_columns(tmp_path, caplog):
    (tmp_path / "shots.csv").write_text("Shot,up (km/s),Us (km/s),P (GPa)\n1,1,6.7,18\n2,2,,\n3,2,8,43\n")
    make_reader(tmp_path / "shots.csv").read_shots()
    assert "used 2 of 3 rows. Unused columns: 'Shot', 'P (GPa)'." in caplog.text
    assert "line 3 (" in caplog.text


def test_isotherm_accepts_cell_volumes(tmp_path, caplog):
    (tmp_path / "cells.csv").write_text("P (GPa),V (Å³)\n0,66.4\n10,60.0\n", encoding="utf-8")
    reader = make_reader(tmp_path / "cells.csv", molar_mass=26.9815, formula_units=4)
    ((conditions, _),) = reader.read_states("isotherm", 298.15)
    assert conditions.rho == pytest.approx([2.699, 2.987], rel=1e-3)
    assert "used 2 rows. Unused columns: none." in caplog.text


def test_report_notes_scatter_of_two_mixed_materials():
    speeds = TRUTH * np.resize([1.0, 0.75], len(UP))
    _, notes = fit_shots(load_solid(), {"particle_speed": UP, "shock_speed": speeds})
    assert any("scatters by" in note for note in notes)
