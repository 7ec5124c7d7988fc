"""The shipped Mie networks, on exponents and on kinds of data that they were not trained on."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import eosplug
from eosplug import EosError
from eosplug.fluids import mie_scores, mie_training


@pytest.mark.parametrize("potential", ["cut", "shifted", "full"])
def test_mie_matches_held_out_data(potential, shared_data):
    scores = mie_scores.compute_scores(shared_data / "mie", potential)
    if potential != "full":
        assert scores["rho liquid"] < 0.004
        assert scores["P sat"] < 0.02
        assert scores["Z"] < 8e-5
    if potential == "cut":
        assert scores["U"] < 8e-5
    if potential == "full":  # the published network of 2023 has 1.2e-3 and 8.7e-4
        assert max(scores["Brown Z"], scores["Brown U"]) < 1e-5


def test_mie_training_writes_usable_weights(shared_data, tmp_path):
    mie_training.main(shared_data / "mie", tmp_path, steps=4)
    undertrained = eosplug.mie(9, weights=tmp_path / "mie-cut.npz").state(
        rho=0.9, temperature=5.0, equilibrium=False
    )
    ideal = 0.9 * 5.0
    expected = eosplug.mie(9).state(rho=0.9, temperature=5.0).pressure
    assert abs(undertrained.pressure - expected) < abs(ideal - expected) / 2


@pytest.mark.parametrize("potential", ["cut", "shifted"])
def test_mie_has_positive_cv_and_one_van_der_waals_loop(potential):
    rho = np.linspace(1e-4, 1.27, 100)[:, None]
    temperature = np.geomspace(0.45, 12.5, 40)
    for repulsive in (7, 7.5, 8, 10, 12, 15, 22, 29, 34):
        state = eosplug.mie(repulsive, potential=potential).state(
            rho=rho, temperature=temperature, equilibrium=False
        )
        assert state.cv.min() > 1
        falling = np.diff(state.pressure, axis=0) < 0
        assert set(np.diff(falling, axis=0).sum(axis=0)) == {0, 2}
        assert not falling[-1].any()


def test_mie_matches_ideal_gas_limit_and_lennard_jones_constants():
    fluid = eosplug.mie(12, potential="full")
    gas = fluid.state(rho=1e-12, temperature=2.0)
    assert (gas.pressure / 2e-12, gas.energy, gas.cv) == pytest.approx((1, 3, 1.5), rel=1e-9)
    r = np.linspace(1e-3, 60, 200_000)
    second = -2 * np.pi * np.trapezoid(np.expm1(-4 * (r**-12 - r**-6) / 1.5) * r**2, r)
    assert fluid.virial_coefficients(1.5).second == pytest.approx(second, rel=0.02)
    assert fluid.critical_point().temperature == pytest.approx(1.32, rel=0.01)


@pytest.mark.parametrize("repulsive", [10, 12, 29])
def test_brown_curves_have_expected_order_and_intersections(repulsive):
    fluid = eosplug.mie(repulsive)
    temperature = np.geomspace(0.6, 10, 400)
    rho = {name: states.rho for name, states in fluid.brown_curves(temperature).items()}
    assert np.nanmax(temperature + 0 * rho["zeno"]) == pytest.approx(
        np.nanmax(temperature + 0 * rho["boyle"]), rel=0.01
    )
    difference = rho["zeno"] - rho["charles"]
    assert np.count_nonzero(np.diff(difference[np.isfinite(difference)] > 0)) == 1
    assert np.nanmin(rho["charles"] - rho["boyle"]) > 0
    assert np.nanmin(rho["amagat"] - rho["charles"]) > 0


def test_mie_scales_reduced_units_to_real_units():
    argon = eosplug.load_model("mie(repulsive=12, sigma=3.405, epsilon=119.8, molar_mass=39.948)")
    real = argon.saturation(119.8)
    reduced = eosplug.mie(12).saturation(1.0)
    assert real.rho_liquid == pytest.approx(reduced.rho_liquid * 39.948 / 6.02214076e23 / 3.405e-8**3)
    assert real.pressure == pytest.approx(reduced.pressure * 119.8 * 1.380649e-23 / 3.405e-10**3 / 1e9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"repulsive": 40}, "7 to 34"), ({"sigma": 3.4}, "all of sigma"), ({"potential": "ful"}, "'full'")],
)
def test_mie_rejects_invalid_arguments(arguments, message):
    with pytest.raises(EosError, match=message):
        eosplug.mie(**arguments)


def test_shock_tube_boils_along_isentrope(tmp_path):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "boiling_shock_tube.py")
    argon, result = example["run_shock_tube"]()
    state = argon.state(rho=result.rho, temperature=result.temperature)
    boiling = (result.rho > 0.3) & (result.rho < 0.95 * argon.saturation(result.temperature).rho_liquid)
    assert boiling.sum() > 10
    assert result.pressure[boiling] == pytest.approx(
        argon.saturation(result.temperature[boiling]).pressure, rel=2e-3
    )
    assert np.median((state.entropy - state.entropy[0])[boiling]) == pytest.approx(0, abs=0.02 * state.cv[0])
    example["plot_result"](argon, result, tmp_path / "tube.png")
    assert (tmp_path / "tube.png").stat().st_size > 5000
