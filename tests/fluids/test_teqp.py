"""Against teqp: our solvers on a model that both have, and fits to data that teqp generates."""

import numpy as np
import pytest
import teqp
import torch

import eosplug
from eosplug import EosError

R = 8.31446261815324
MOLE_FRACTIONS = np.array([1.0])
TC = 190.564
PC = 4.5992e6
ACENTRIC = 0.011
MOLAR_MASS = 0.016043  # methane, in SI
METHANE = teqp.canonical_PR([TC], [PC], [ACENTRIC])


def compute_peng_robinson_energy(rho, t):
    a = 0.45723552892138218938 * (R * TC) ** 2 / PC
    b = 0.077796073903888455972 * R * TC / PC
    alpha = (1 + (0.37464 + 1.54226 * ACENTRIC - 0.26992 * ACENTRIC**2) * (1 - (t / TC).sqrt())) ** 2
    packing = b * rho / MOLAR_MASS
    ratio = (1 + (1 + 2**0.5) * packing) / (1 + (1 - 2**0.5) * packing)
    repulsive_energy = R * t * (torch.log(rho / (1 - packing)) - 3 * t.log())
    return (repulsive_energy - a * alpha / (8**0.5 * b) * ratio.log()) / MOLAR_MASS


def test_fluid_properties_match_teqp():
    model = eosplug.Helmholtz(
        compute_peng_robinson_energy, rho=(1e-2, 520), temperature=(80, 900), units="si"
    )
    assert model.critical_point()[:2] == pytest.approx((TC, PC), rel=1e-9)
    temperature = np.linspace(80, 190, 12)
    liquid, vapour = np.array([METHANE.superanc_rhoLV(t) for t in temperature]).T
    saturation = model.saturation(temperature)
    virial = model.virial_coefficients(temperature)
    assert saturation.rho_liquid == pytest.approx(liquid * MOLAR_MASS, rel=1e-7)
    assert saturation.rho_vapour == pytest.approx(vapour * MOLAR_MASS, rel=1e-7)
    spinodal = model.spinodals(temperature).rho_liquid / MOLAR_MASS
    for i, t in enumerate(temperature):
        enthalpy = [
            R * t * (METHANE.get_Ar10(t, n, MOLE_FRACTIONS) + METHANE.get_Ar01(t, n, MOLE_FRACTIONS))
            for n in (liquid[i], vapour[i])
        ]
        assert saturation.enthalpy_of_vaporisation[i] * MOLAR_MASS == pytest.approx(
            np.diff(enthalpy)[0], rel=1e-6
        )
        expected_virial = METHANE.get_Bnvir(3, t, MOLE_FRACTIONS)
        assert virial.second[i] * MOLAR_MASS == pytest.approx(expected_virial[2], rel=1e-8)
        assert virial.third[i] * MOLAR_MASS**2 == pytest.approx(expected_virial[3], rel=1e-6)
        assert 1 + METHANE.get_Ar02n(t, spinodal[i], MOLE_FRACTIONS) @ [0, 2, 1] == pytest.approx(0, abs=1e-9)


def compute_teqp_state(t, n):
    """Molar properties in SI, for an ideal-gas cv of 3 R."""
    a01, a02, a10, a11, a20 = (
        METHANE.get_Arxy(x, y, t, n, MOLE_FRACTIONS) for x, y in ((0, 1), (0, 2), (1, 0), (1, 1), (2, 0))
    )
    dp_drho = R * t * (1 + 2 * a01 + a02)
    dp_dt = n * R * (1 + a01 - a11)
    cv = R * (3 - a20)
    expansion = dp_dt / (n * dp_drho)
    cp = cv + t * expansion * dp_dt / n
    return {
        "rho (kg/m^3)": n * MOLAR_MASS,
        "T (K)": t,
        "P (Pa)": n * R * t * (1 + a01),
        "U (J/mol)": R * t * (3 + a10) + 12000,
        "Cv (J/mol/K)": cv,
        "kappa_T (1/Pa)": 1 / (n * dp_drho),
        "alpha_P (1/K)": expansion,
        "gamma": cp / cv,
        "mu_JT (K/Pa)": (t * expansion - 1) / (n * cp),
    }


def write_states(path, symbols, count=260):
    """Stable states of methane, with a fifth of the properties' cells empty."""
    rng = np.random.default_rng(3)
    lines = []
    while len(lines) < count:
        t = 130 * 4 ** rng.random()
        n = 24000 * rng.random() ** 1.5 + 20
        if t > 1.03 * TC or (t < TC and not METHANE.superanc_rhoLV(t)[1] < n < METHANE.superanc_rhoLV(t)[0]):
            state = {
                key: value
                for i, (key, value) in enumerate(compute_teqp_state(t, n).items())
                if i < 2 or key.split()[0] in symbols
            }
            lines.append(
                ",".join(
                    "" if i > 1 and rng.random() < 0.2 else f"{x:.9g}" for i, x in enumerate(state.values())
                )
            )
    path.write_text("\n".join([",".join(state), *lines]))
    return path


def test_fit_fluid_predicts_saturation(tmp_path):
    data = write_states(tmp_path / "methane.csv", ("P", "U", "Cv", "kappa_T", "alpha_P", "gamma", "mu_JT"))
    eosplug.fit_fluid(data, molar_mass=16.043, steps=80).save(tmp_path / "methane.model")
    fitted = eosplug.load_model(tmp_path / "methane.model")
    errors = fitted.report.as_dict()
    assert len(errors) == 7
    assert max(row["median_relative_error"] for row in errors.values()) < 0.003
    liquid, vapour = METHANE.superanc_rhoLV(160.0)
    saturation = fitted.saturation(160.0)
    assert saturation.rho_liquid * 1e3 == pytest.approx(liquid * MOLAR_MASS, rel=0.005)
    assert saturation.pressure * 1e9 == pytest.approx(compute_teqp_state(160.0, vapour)["P (Pa)"], rel=0.02)
    fitted.report.plot(tmp_path / "parity.png")
    assert "joule thomson" in fitted.report.text()


@pytest.mark.parametrize("symbols", [("kappa_T", "Cv"), ("alpha_P", "gamma", "mu_JT")])
def test_fit_fluid_recovers_pressure_from_second_derivatives(symbols, tmp_path):
    fitted = eosplug.fit_fluid(write_states(tmp_path / "methane.csv", symbols), molar_mass=16.043, steps=80)
    n = np.array([2000.0, 10000.0, 20000.0])
    pressure = fitted.state(rho=n * MOLAR_MASS / 1e3, temperature=300.0, equilibrium=False).pressure * 1e9
    assert pressure == pytest.approx(
        [compute_teqp_state(300.0, density)["P (Pa)"] for density in n], rel=0.01
    )


def test_fit_fluid_trains_large_file_in_stages(tmp_path):
    """Van der Waals' fluid, with a zero of energy that the later stage must keep."""
    rho, t = np.random.default_rng(0).uniform((0.01, 0.8), (0.7, 3.0), (4600, 2)).T
    columns = np.c_[rho, t, rho * t / (1 - rho) - 4 * rho**2, 1.5 * t - 4 * rho + 7]
    np.savetxt(tmp_path / "states.csv", columns, delimiter=",", header="rho*,T*,P*,U*", comments="")
    state = eosplug.fit_fluid(tmp_path / "states.csv", steps=25).state(rho=0.5, temperature=2.0)
    assert (state.pressure, state.energy) == pytest.approx((1.0, 8.0), rel=5e-3)


def test_fit_fluid_takes_energy_offset_from_all_rows(tmp_path):
    rho, t = np.random.default_rng(0).uniform((0.01, 0.8), (0.7, 3.0), (4600, 2)).T
    energy = np.where(np.arange(rho.size) == 0, 1.5 * t - 4 * rho + 7, np.nan)
    columns = np.c_[rho, t, rho * t / (1 - rho) - 4 * rho**2, energy]
    np.savetxt(tmp_path / "states.csv", columns, delimiter=",", header="rho*,T*,P*,U*", comments="")
    fitted = eosplug.fit_fluid(tmp_path / "states.csv", steps=60)
    state = fitted.state(rho=rho[0], temperature=t[0], equilibrium=False)
    assert state.energy == pytest.approx(energy[0], rel=1e-3)


def test_fit_fluid_weights_rows_by_uncertainty(tmp_path):
    rng = np.random.default_rng(0)
    lines = ["density;temperature;Z;dZ"]
    for i, (rho, t) in enumerate(rng.uniform([0.01, 1], [1, 3], (150, 2))):
        lines.append(f"{rho};{t};{1 + rho**2 / t + 0.3 * (i % 3 > 0)};{10 if i % 3 else 1e-3}")
    (tmp_path / "states.csv").write_text("\n".join(lines))
    fitted = eosplug.fit_fluid(tmp_path / "states.csv", units="reduced", steps=40)
    assert fitted.state(rho=0.5, temperature=2.0, equilibrium=False).pressure == pytest.approx(
        1.125, rel=3e-3
    )


@pytest.mark.parametrize(
    ("header", "last", "message"),
    [
        ("rho (g/cc),T (K),P (GPa)", "1,300,1", "molar mass"),
        ("rho*,T*,colour", "1,300,1", "nothing to fit"),
        ("rho*,T*,P*", "0,300,1", "line 32.*positive rho"),
    ],
)
def test_fit_fluid_rejects_invalid_data(header, last, message, tmp_path):
    (tmp_path / "states.csv").write_text(
        "\n".join([header, *(f"{i + 1},{i + 2},1" for i in range(30)), last])
    )
    with pytest.raises(EosError, match=message):
        eosplug.fit_fluid(tmp_path / "states.csv")


def test_fit_fluid_logs_used_rows_and_unused_columns(tmp_path, caplog):
    rows = [f"{0.01 * k},{1 + k % 3},{1 + 0.01 * k if k > 1 else ''},7\n" for k in range(1, 25)]
    (tmp_path / "states.csv").write_text("".join(["rho*,T*,Z,viscosity\n", *rows]))
    eosplug.fit_fluid(tmp_path / "states.csv", steps=2)
    assert "used 23 of 24 rows. Unused columns: 'viscosity'." in caplog.text
