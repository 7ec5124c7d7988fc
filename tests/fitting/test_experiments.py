"""Corrections from measurements, evaluated on held-out shots."""

import numpy as np
import pytest

import eosplug
import exporters
from eosplug import EosError
from eosplug.cli import main
from eosplug.fitting.experiments import bases
from eosplug.fitting.experiments.bands import predict_shock_speed
from eosplug.fitting.experiments.data import ExperimentReader
from eosplug.fitting.experiments.inference import infer_posterior
from eosplug.fitting.experiments.posterior import compute_band
from eosplug.fitting.results import PhaseCorrected

UP = np.linspace(0.2, 3.0, 15)


@pytest.fixture(scope="module")
def copper():
    return eosplug.load_model("copper")


@pytest.fixture(scope="module")
def stiff_copper(copper):
    """Copper that is 20% too stiff in both phases."""
    return copper.with_parameters(
        {key: 1.2 * x for key, x in copper.parameters.items() if key.endswith(".bulk_modulus")}
    )


def generate_trials(material, seeds, count=40, scatter=0.005):
    """Return the shots of each seed, from one call of `hugoniot`."""
    generators = [np.random.default_rng(seed) for seed in seeds]
    up = np.array([rng.uniform(0.2, 3.0, count) for rng in generators])
    noise = np.array([rng.standard_normal(count) for rng in generators])
    speed = material.hugoniot(up).shock_speed * (1 + scatter * noise)
    return [{"particle_speed": x, "shock_speed": y} for x, y in zip(up, speed, strict=True)]


def generate_shots(material, seed, **options):
    return generate_trials(material, [seed], **options)[0]


@pytest.fixture(scope="module")
def fitted(copper, stiff_copper):
    return eosplug.fit_experiments(stiff_copper, generate_shots(copper, 0))


def test_fit_experiments_recovers_shock_speed(copper, stiff_copper, fitted):
    truth = copper.hugoniot(UP).shock_speed
    assert stiff_copper.hugoniot(UP).shock_speed != pytest.approx(truth, rel=0.03)
    assert fitted.hugoniot(UP).shock_speed == pytest.approx(truth, rel=0.005)
    (statistics,) = fitted.report.as_dict()["series"].values()
    assert statistics["errors"] == "estimated" and statistics["misfit"] == pytest.approx(1, abs=0.25)


def test_fit_experiments_preserves_base_far_from_data(stiff_copper, fitted):
    assert fitted.ambient().rho == pytest.approx(stiff_copper.ambient().rho, rel=1e-3)
    assert set(fitted.phases) == set(stiff_copper.phases)
    expanded_states = {"rho": [1e-3, 0.1, 1.0], "temperature": 8e4}
    assert fitted.state(**expanded_states).pressure == pytest.approx(
        stiff_copper.state(**expanded_states).pressure, rel=1e-3
    )


def test_credible_interval_has_nominal_coverage(copper, stiff_copper):
    ambient = stiff_copper.ambient()
    truth = copper.hugoniot(UP).shock_speed
    covered = []
    # Coverage is correlated within a trial, so 12 trials would vary by 0.06.
    for shots in generate_trials(copper, range(1, 25)):
        model, posterior = infer_posterior(
            stiff_copper,
            ambient,
            ExperimentReader(shots, stiff_copper, ambient, None, None).read_shots(),
        )
        _, low, high = compute_band(predict_shock_speed(model, UP), posterior.covariance, 0.9)
        covered.append((low < truth) & (truth < high))
    assert 0.80 <= np.mean(covered) <= 0.97


def test_fit_experiments_predicts_held_out_marsh_shots(stiff_copper, shared_data, tmp_path):
    header, *rows = (shared_data / "metals" / "CopperMarsh.csv").read_text().splitlines()
    (tmp_path / "half.csv").write_text("\n".join([header, *rows[::2]]))
    speed, up = np.loadtxt(rows[1::2], delimiter=",", usecols=(1, 2)).T
    model = eosplug.fit_experiments(stiff_copper, tmp_path / "half.csv")
    linear_fit_rms = np.std(speed - np.polyval(np.polyfit(up, speed, 1), up))
    assert np.sqrt(np.mean((model.hugoniot(up).shock_speed - speed) ** 2)) < 1.1 * linear_fit_rms


def test_fit_experiments_combines_porous_shots_isotherm_and_melting_points(copper, stiff_copper):
    high_melting_copper = stiff_copper.with_parameters(
        {"liquid.energy": stiff_copper.parameters["liquid.energy"] + 0.02}
    )
    up = np.tile(UP[2::2], 2)
    porous = np.repeat([8.93, 6.5], 7)
    shocks = copper.hugoniot(up, porous_rho=porous)
    rho = np.linspace(9.1, 12, 10)
    shots = {"particle_speed": up, "shock_speed": shocks.shock_speed, "initial_density": porous}
    isotherm = {"rho": rho, "pressure": copper.state(rho=rho, temperature=298.15).pressure}
    melting = {"pressure": [1e-4], "melting_temperature": [1358.0], "melting_temperature_error": [2.0]}
    model = eosplug.fit_experiments(
        high_melting_copper, shots | {"sound_speed": shocks.sound_speed}, isotherm, melting
    )

    note = f"7 of 14 samples count as porous, at down to {6.5 / high_melting_copper.ambient().rho:.1%}"
    assert note in model.report.text()
    held_out = {"up": [0.8, 1.6, 2.4], "porous_rho": 7.5}
    assert model.hugoniot(**held_out).shock_speed == pytest.approx(
        copper.hugoniot(**held_out).shock_speed, rel=0.005
    )
    pressure = copper.state(rho=10.4, temperature=298.15).pressure
    assert eosplug.isotherm_band(model, [10.4]).value == pytest.approx(pressure, rel=0.005)
    assert (
        high_melting_copper.phases[high_melting_copper.state(pressure=1e-4, temperature=1370.0).phase]
        == "fcc"
    )
    phases = model.state(pressure=1e-4, temperature=[1346.0, 1370.0]).phase
    assert [model.phases[k] for k in phases] == ["fcc", "liquid"]


def test_fit_command_corrects_table_and_writes_ensemble(tmp_path, monkeypatch):
    """The file has a title, semicolons, decimal commas and CRLF line endings."""
    monkeypatch.chdir(tmp_path)
    solid = "mie-gruneisen(rho0=2.7, c0={}, s=1.34, gamma0=2.0, t_max=3e4)"
    eosplug.load(solid.format(5.8)).save("base.eos")
    shots = generate_shots(eosplug.load_model(solid.format(5.33)), 0)
    rows = [f"A{k};{1e3 * u:.1f};{1e3 * d:.1f}" for k, (u, d) in enumerate(zip(*shots.values(), strict=True))]
    lines = ["Gas gun, 2026", "", "Shot;UP (m/s);Shock velocity (m/s)", *rows]
    (tmp_path / "shots.csv").write_bytes("\r\n".join(lines).replace(".", ",").encode())
    command = "fit base.eos --hugoniot shots.csv -o al.model --ensemble members --members 3"
    assert main(command.split()) == 0

    line = 5.33 + 1.34 * UP
    assert eosplug.load("al.model").hugoniot(UP).shock_speed == pytest.approx(line, rel=0.005)
    _, low, high = eosplug.hugoniot_band("al.model", UP, level=0.999)
    members = [eosplug.load(path).hugoniot(UP).shock_speed for path in (tmp_path / "members").iterdir()]
    assert len(members) == 3 and np.ptp(members, axis=0).min() > 0
    assert np.all((low < members) & (members < high))
    assert (tmp_path / "al.model.png").stat().st_size > 10_000
    exporters.export("al.model", "onnx", "al.onnx")
    assert (tmp_path / "al.onnx").stat().st_size < 1e6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Us (km/s),P (GPa)\n5,30\n", "particle speed"),
        ("Us,up\n5,0.7\n", "unit"),
        ("Us (km/s),up (m/s)\n5,700\n5,7000\n", "line 3.*Us > up"),
        ("Us (km/s),up (km/s),rho0 (g/cc)\n5,0.7,11.3\n", "denser than copper"),
    ],
)
def test_fit_experiments_rejects_invalid_shots(copper, tmp_path, text, message):
    (tmp_path / "shots.csv").write_text(text)
    with pytest.raises(EosError, match=message):
        eosplug.fit_experiments(copper, tmp_path / "shots.csv")


def test_fit_command_rejects_unwritable_output_before_reading_data(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["fit", "copper", "--hugoniot", "absent.csv", "-o", str(tmp_path / "file" / "a.model")]) == 2
    assert "Cannot write" in capsys.readouterr().err


@pytest.mark.parametrize(("c0", "s", "note"), [(3.0, 1.34, ""), (5.33, 1.8, "range was reduced")])
def test_fit_of_analytic_base_is_stable_equilibrium(c0, s, note):
    """The first correction has negative dP/drho in tension, and the second would have negative cv."""
    base = f"mie-gruneisen(rho0=2.7, c0={c0}, s={s}, gamma0=2.0)"
    up = np.linspace(0.3, 2.5, 9)
    model = eosplug.fit_experiments(base, {"particle_speed": up, "shock_speed": 5.33 + 1.34 * up})
    assert isinstance(model, PhaseCorrected) and note in model.report.text()
    assert model.hugoniot(up).shock_speed == pytest.approx(5.33 + 1.34 * up, rel=0.005)
    assert model.state(rho=2.65, temperature=298.15).pressure < -0.3
    rho, temperature = (np.geomspace(*x, 80) for x in (model.rho_range, model.temperature_range))
    states = model.state(rho=rho[:, None], temperature=temperature)
    assert (states.cv > 0).all() and not (states.status & int(eosplug.Status.SOFT)).any()


def test_fit_of_table_moves_melting_line_of_its_branches(copper, monkeypatch):
    """Training networks takes minutes, so the model that the table came from replaces them."""
    table = eosplug.load("copper")
    monkeypatch.setattr(
        bases, "fit_loaded_table", lambda source, loaded, *_, seed: copper if loaded is table else None
    )
    melting = {"pressure": [1e-4], "melting_temperature": [1450.0], "melting_temperature_error": [2.0]}
    model = eosplug.fit_experiments(table, generate_shots(copper, 0, count=8), data=melting)
    phases = model.state(pressure=1e-4, temperature=[1440.0, 1460.0]).phase
    assert [model.phases[k] for k in phases] == ["fcc", "liquid"]
    assert "from fit_table" in model.report.text()


def test_parameter_ensemble_varies_specified_parameter():
    solid = "vinet(rho0=8.9, k0=140, t_max=3e4)"
    members = dict(eosplug.parameter_ensemble(solid, count=0, spreads={"k0": 0.1}))
    moduli = {name: float(table.ambient().isothermal_modulus) for name, table in members.items()}
    assert moduli == pytest.approx({"k0-10%": 126, "k0+10%": 154}, rel=0.01)
