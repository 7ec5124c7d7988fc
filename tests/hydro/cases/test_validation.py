"""Run the scripts of examples/validation and compare their results with published values."""

import csv
import importlib
from pathlib import Path

import h5py
import numpy as np
import pytest

import eosplug
import hydro
from eosplug.cli import main

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "validation")

    def run_script(name, *arguments):
        results = importlib.import_module(name).main(tmp_path, *arguments)
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        return results

    return run_script


def test_riemann_problems_match_exact_solutions(run_example):
    for name, errors in run_example("riemann").items():
        assert max(errors["pressure"], errors["velocity"], errors["rho"]) < 0.005, name
        assert errors["ringing"] < 0.01, name
        assert errors["order"] > 0.7 if name.startswith("Toro") else errors["density L1"] < 0.005, name


def test_advected_interfaces_stay_sharp_and_in_equilibrium(run_example):
    for name, errors in run_example("interfaces").items():
        assert max(errors["pressure"], errors["velocity"]) < 1e-6, name
        assert errors["cells thick"] <= 2 and errors["shape"] < 0.03, name


def test_smooth_flow_is_second_order(run_example):
    for name, errors in run_example("smooth_flow").items():
        assert errors["order"] > 1.9, name


def test_sedov_and_noh_match_similarity_solutions(run_example):
    for name, errors in run_example("blast_and_implosion").items():
        is_1d = not name.endswith(("2D planar", "axisymmetric"))
        assert errors["shock radius"] < (0.01 if is_1d else 0.04), name  # 3 cells, and 1.5 for Noh in 2D
        assert errors.get("plateau", 0) < (0.04 if is_1d else 0.08), name
        assert errors["density L1"] < 0.15, name
        assert errors["order"] > 0.5, name


def test_strength_matches_piston_and_shell_solutions(run_example):
    results = run_example("strength")
    assert max(results["piston errors"].values()) < 0.005
    assert results["stopping radius"] == pytest.approx(50.0, rel=0.03)


def test_helium_cylinder_matches_haas_sturtevant(run_example):
    measured = {
        "incident": 410, "refracted": 900, "transmitted": 393,
        "upstream face": 170, "jet": 230, "downstream face": 145,
    }  # fmt: skip
    assert run_example("helium_cylinder") == pytest.approx(measured, rel=0.1)


def predict_copper_on_lead_amplitude():
    """Return times after the shock's arrival and the amplitudes of single_mode.toml, without a simulation.

    Richtmyer's impulsive model gives the initial rate v0 = k a A Δu, with post-shock a and A. Mikaelian's
    potential-flow model continues it: v = v0 / (1 + 3 k v0 t (1 ± A) / (3 ± A)) for bubbles and spikes.
    """
    case = hydro.read_case(EXAMPLES / "cases" / "single_mode.toml")
    buffer, flyer, target = case.regions
    flyer_side, buffer_side, target_side = (
        hydro.Side(region.material, region.velocity[0], **region.state) for region in (flyer, buffer, target)
    )
    impact = hydro.exact_riemann(flyer_side, buffer_side)
    shocked_side = hydro.Side("copper", impact.velocity, rho=impact.rho_right, pressure=impact.pressure)
    contact = hydro.exact_riemann(shocked_side, target_side)

    (mode,) = target.surface.modes
    (k,) = mode.wavenumbers
    shock_speed = impact.profile.speed[-1] - target_side.velocity
    velocity_jump = contact.velocity - target_side.velocity
    atwood = (contact.rho_right - contact.rho_left) / (contact.rho_right + contact.rho_left)
    shocked_amplitude = mode.amplitude * (1 - velocity_jump / shock_speed)
    initial_rate = k * shocked_amplitude * atwood * velocity_jump

    time = np.linspace(0, case.end_time - target.surface.position / shock_speed, case.output.frames)
    decay_factors = [3 * k * (1 + sign * atwood) / (3 + sign * atwood) for sign in (1, -1)]
    bubble, spike = (np.log1p(factor * initial_rate * time) / factor for factor in decay_factors)
    return time, shocked_amplitude + (bubble + spike) / 2


def test_richtmyer_meshkov_matches_reference_growth_rates(run_example):
    results = run_example("richtmyer_meshkov")
    assert results["Collins and Jacobs"]["Atwood number"] == pytest.approx(0.625, rel=0.02)
    assert results["Collins and Jacobs"]["rate over measured"] == pytest.approx(1, rel=0.1)
    metals = results["metals"]
    time, expected_amplitude = predict_copper_on_lead_amplitude()
    assert metals["minimum amplitude"] == pytest.approx(expected_amplitude[0], rel=0.1)
    # The impulsive model neglects compressibility and the finite k a = 0.6, which both slow the growth.
    assert metals["amplitude"] == pytest.approx(expected_amplitude[-1], rel=0.2)
    assert metals["growth_rate"] == pytest.approx(np.polyfit(time, expected_amplitude, 1)[0], rel=0.2)
    assert metals["mixing_width"] > metals["amplitude"]


def test_iron_impact_matches_table_hugoniot(run_example, shared_data):
    errors = run_example("iron_impact", shared_data / "tables" / "aneos_iron" / "NEW-SESAME-STD.TXT")
    assert max(max(errors_at_speed.values()) for errors_at_speed in errors.values()) < 0.01


def test_flyer_plate_matches_impedance_matching(tmp_path):
    assert main(["run", str(EXAMPLES / "cases" / "flyer_plate.toml"), "--out", str(tmp_path)]) == 0
    shocked = eosplug.impedance_match(eosplug.load("tantalum"), eosplug.load("lead"), 2.0).target
    with h5py.File(tmp_path / "final.h5") as file:
        assert np.interp(2.5, file["x"], file["pressure"]) == pytest.approx(shocked.pressure, rel=0.005)
    with (tmp_path / "tracers.csv").open(newline="") as stream:
        gauge = {name.split()[0]: value for name, value in list(csv.DictReader(stream))[-1].items()}
    expected = shocked.particle_speed, shocked.pressure, shocked.temperature, shocked.entropy, 1 / shocked.rho
    recorded = [float(gauge[name]) for name in ("velocity_x", "pressure", "temperature", "entropy", "volume")]
    assert recorded == pytest.approx(expected, rel=0.01)
    assert gauge["phase"] == eosplug.load("lead").phases[shocked.phase]
