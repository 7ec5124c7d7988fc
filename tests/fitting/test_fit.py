"""`eosplug.fit` from end to end. The demo's test covers the full range of lead."""

import numpy as np
import onnxruntime
import pytest
import torch

import eosplug
import hydro
from eosplug import EosError, Status
from eosplug.cli import main
from eosplug.models import Helmholtz, Model
from eosplug.models.jets import Jet

FIT_RANGE = {"rho": (8.0, 14.0), "temperature": (200.0, 6000.0)}
SOLID = "vinet(rho0=8.9, k0={}, k0_prime={}, gamma0={}, t_min=100, t_max=2e4)"
BASE = SOLID.format(165, 4.5, 1.5)
TRUTH = SOLID.format(140, 5.2, 2.0)
FAST_OPTIONS = FIT_RANGE | {"samples": 300, "steps": 25}


def measure_graph(model, inputs, path):
    """Export `model`, and return the file's size and the pressures that ONNX Runtime computes from it."""
    assert main(["export", str(model), "--format", "onnx", "-o", str(path)]) == 0
    return path.stat().st_size, onnxruntime.InferenceSession(path).run(["pressure"], inputs)[0]


def find_melting_temperature(material, pressure=60.0):
    """Return the temperature of the largest step in entropy along an isobar, which needs no label."""
    temperature = np.linspace(2000, 6000, 2001)
    return temperature[np.diff(material.state(pressure=pressure, temperature=temperature).entropy).argmax()]


@pytest.mark.parametrize("method", ["gc", "agc", "sc", "esc"])
def test_fit_result_exports_its_networks_and_simulates(method, tmp_path):
    model = str(tmp_path / "fit.model")
    options = ["--rho", "8", "14", "--temperature", "200", "6000", "--samples", "300", "--steps", "40"]
    assert main(["fit", BASE, "--target", TRUTH, "--method", method, "-o", model, *options]) == 0
    assert (tmp_path / "fit.model.png").stat().st_size > 10_000

    rng = np.random.default_rng(5)
    eos = eosplug.load(model)
    truth = eosplug.load(TRUTH)
    inputs = {name: rng.uniform(1.02 * low, 0.98 * high, 20_000) for name, (low, high) in FIT_RANGE.items()}
    actual = eos.state(**inputs)
    expected = truth.state(**inputs)
    base_error = eosplug.load(BASE).state(**inputs).pressure - expected.pressure
    assert np.std(actual.pressure - expected.pressure) < 0.01 * np.std(base_error)
    assert actual.cv.min() > 0 and not np.any(actual.status & Status.SOFT)

    size, pressure = measure_graph(model, inputs, tmp_path / "fit.onnx")
    assert size < 2e5
    assert pressure == pytest.approx(eosplug.load_model(model).state(**inputs).pressure, rel=1e-9, abs=1e-9)

    flyer = hydro.Region("m", pressure=1e-4, temperature=298.15, velocity=[-1.0])
    result = hydro.run(
        hydro.Case(1.0, hydro.Mesh([200], [0], [10], ["wall", "outflow"]), {"m": {"eos": eos}}, [flyer])
    )
    assert result.pressure[30] == pytest.approx(truth.hugoniot(1.0).pressure, rel=0.005)


def test_fit_is_reproducible_for_fixed_seed():
    first, repeated, other = (
        eosplug.fit(BASE, TRUTH, seed=seed, **FAST_OPTIONS).branches["single"].weights for seed in (3, 3, 4)
    )
    assert torch.equal(first, repeated)
    assert not torch.equal(first, other)


def test_phase_fit_without_refit_moves_melting_line():
    """With `refit=False` the phases' own parameters stay wrong, as where the base has the wrong form."""
    copper = eosplug.load_model("copper")
    base = copper.with_parameters({"fcc.gruneisen": 1.25 * copper.parameters["fcc.gruneisen"]})
    model = eosplug.fit(
        base, copper, rho=(8.0, 13.0), temperature=(300, 8000), samples=800, steps=40, refit=False
    )
    assert model.report.method == "phase"
    assert find_melting_temperature(base) != pytest.approx(find_melting_temperature(copper), rel=0.03)
    assert find_melting_temperature(model) == pytest.approx(find_melting_temperature(copper), rel=0.003)


class UnlabelledCopper(Model):
    """Copper's equilibrium, with nothing to tell its phases."""

    name = "unlabelled copper"
    rho_range = (8.0, 14.0)
    temperature_range = (200.0, 1e4)

    def free_energy(self, rho, temperature):
        return eosplug.load_model("copper").free_energy(rho, temperature)


def rename_copper_phases():
    """Give the liquid a solid's name, and the solid one that no base has."""
    copper = eosplug.load_model("copper")
    return copper.with_branches({"beta": copper.branches["fcc"], "fcc": copper.branches["liquid"]})


@pytest.mark.parametrize(
    ("base", "build_target", "method"),
    [("tantalum", rename_copper_phases, "esc"), (BASE, UnlabelledCopper, "phase")],
    ids=["other-names", "one-phase-base-and-no-labels"],
)
def test_fit_matches_phases_by_position(base, build_target, method):
    model = eosplug.fit(
        base, build_target(), method, rho=(9.5, 13.0), temperature=(1500, 8000), samples=600, steps=40
    )
    assert len(model.branches) == 2
    expected = find_melting_temperature(eosplug.load_model("copper"))
    assert find_melting_temperature(model) == pytest.approx(expected, rel=0.005)


def test_fit_drops_phases_that_the_target_lacks():
    model = eosplug.fit("copper", TRUTH, **FAST_OPTIONS)
    assert len(model.phases) == 1
    assert model.report.as_dict()["held_out"]["after"]["pressure"]["p99"] < 2e-3


def test_fit_replaces_a_base_table_by_its_fitted_branches(tmp_path, monkeypatch):
    """`fit_table` takes minutes and has its own tests, so the table's source model is its substitute here."""
    ranges = []

    def record_ranges(source, table, rho, temperature, seed):
        ranges.extend([rho, temperature])
        return eosplug.load_model(BASE)

    monkeypatch.setattr("eosplug.fitting.api.fit_loaded_table", record_ranges)
    eosplug.load(BASE).save(tmp_path / "base.eos")
    model = eosplug.fit(tmp_path / "base.eos", TRUTH, **FAST_OPTIONS)
    for (low, high), (requested_low, requested_high) in zip(ranges, FIT_RANGE.values(), strict=True):
        assert requested_low / 1.5 < low < requested_low and requested_high < high < 1.5 * requested_high
    model.save(tmp_path / "fit.model")
    assert (tmp_path / "fit.model").stat().st_size < (tmp_path / "base.eos").stat().st_size


def test_mapped_branch_equals_the_iterated_henon_image():
    (branch,) = eosplug.fit(BASE, TRUTH, "esc", **FAST_OPTIONS).branches.values()
    mapped = branch.branch
    x = torch.tensor(
        np.random.default_rng(0).uniform(np.log([1 / 13, 300]), np.log([1 / 8.5, 5000]), (200, 2))
    )
    image, _ = mapped.correction.push_forward(mapped.weights, Jet.from_branch(mapped.branch, x))
    displacement = (image.x - x).abs().max()
    assert displacement > 1e-4
    error = (Jet.from_branch(mapped, image.x).y - image.y).abs().max()
    assert error < 0.01 * displacement * image.y.abs().max()


def test_unstable_fit_falls_back_to_a_reported_hull(monkeypatch, caplog):
    monkeypatch.setattr("eosplug.fitting.api.is_stable", lambda model: False)
    model = eosplug.fit(BASE, TRUTH, **FAST_OPTIONS)
    assert model.report.as_dict()["is_hull"]
    assert "convex hull" in caplog.text and "convex hull" in model.report.text()
    state = {"rho": 12.0, "temperature": 1000.0}
    assert model.state(**state).pressure == pytest.approx(
        eosplug.load(TRUTH).state(**state).pressure, rel=2e-3
    )


def test_fit_of_a_python_function_saves_a_table(tmp_path, caplog):
    solid = eosplug.load_model(BASE)
    model = eosplug.fit(Helmholtz(solid.free_energy, **FIT_RANGE), TRUTH, "agc", **FAST_OPTIONS)
    model.save(tmp_path / "fit.model")
    assert "holds a table" in caplog.text
    state = {"rho": 12.0, "temperature": 1000.0}
    stored = eosplug.load_model(tmp_path / "fit.model")
    assert stored.state(**state).pressure == pytest.approx(model.state(**state).pressure, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "acg"}, "Did you mean 'agc'"),
        ({"method": "phase", "loss": "l2"}, "cannot use the loss"),
        ({"method": "agc", "loss": "sinkhorn"}, "cannot use the loss"),
        ({"rho": (100, 200)}, "no common range of rho"),
        ({"samples": 10**7}, "samples must be"),
        ({"device": "cuda:99"}, "no GPU"),
    ],
)
def test_fit_rejects_invalid_options(options, message):
    with pytest.raises(EosError, match=message):
        eosplug.fit(BASE, TRUTH, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and a CUDA build of torch")
@pytest.mark.parametrize("method", ["agc", "esc"])
def test_fit_trains_on_gpu(method):
    report = eosplug.fit(BASE, TRUTH, method, device="cuda", **FAST_OPTIONS).report.as_dict()["held_out"]
    assert report["after"]["pressure"]["rms"] < 0.02 * report["before"]["pressure"]["rms"]


def test_fit_above_cavitation_density_preserves_tension(tmp_path):
    eosplug.fit("lead-perturbed", "lead", rho=(10, 30), temperature=(200, 9000)).save(tmp_path / "a.model")
    stretched = {"rho": [10.1, 10.6, 11.0], "temperature": 300.0}
    expected = eosplug.load_model("lead").state(**stretched).pressure
    assert expected.max() < -1
    for load in (eosplug.load_model, eosplug.load):
        assert load(tmp_path / "a.model").state(**stretched).pressure == pytest.approx(expected, rel=2e-3)


def test_phase_fit_without_refit_has_no_false_phase():
    model = eosplug.fit("lead-perturbed", "lead", refit=False, steps=60)
    lead = eosplug.load_model("lead")
    inputs = {"rho": [12.0, 14.0, 45.0, 63.0], "temperature": 150.0}
    assert model.state(**inputs).pressure == pytest.approx(lead.state(**inputs).pressure, rel=0.005)
    assert model.report.as_dict()["shock_speed"]["after"] < 0.005


def test_parameter_ensemble_varies_base_of_correction():
    base = "vinet(rho0=8.9, k0=165, t_max=2e4)"
    target = "vinet(rho0=8.9, k0=140, t_max=2e4)"
    model = eosplug.fit(base, target, "agc", rho=(8, 14), temperature=(200, 6000), samples=300, steps=10)
    members = dict(eosplug.parameter_ensemble(model.bare, count=0, spreads={"k0": 0.1}))
    low, high = (table.state(rho=12.0, temperature=298.15).pressure for table in members.values())
    base_pressure = eosplug.load_model(base).state(rho=12.0, temperature=298.15).pressure
    assert high - low == pytest.approx(0.2 * base_pressure, rel=0.02)
