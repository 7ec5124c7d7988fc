"""Fits to velocity records. benchmarks/records.py has the slower ones."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import eosplug
import hydro
from eosplug.cli import main
from eosplug.fitting.experiments.data import ExperimentSources
from hydro.calibration.selection import UnknownSelector, find_sample

EXAMPLE = Path(__file__).parents[3] / "examples/cases/gas_gun.toml"
AMBIENT = {"pressure": 1e-4, "temperature": 298.15}


@pytest.fixture(scope="module")
def design():
    return hydro.read_case(EXAMPLE)


@pytest.fixture(scope="module")
def selector(design):
    return UnknownSelector([design], ExperimentSources(), 0.7)


def test_fit_command_recovers_modulus_yield_stress_and_offset(design, tmp_path, capsys):
    c0, yield_stress, offset = 5.13 * 0.9**0.5, 1.7, -0.31
    strength = dataclasses.replace(design.materials["target"].strength, yield_stress=yield_stress)
    alloy = hydro.Material(f"ti-6al-4v(c0={c0})", strength, 3.0)
    truth = dataclasses.replace(design, materials={**design.materials, "flyer": alloy, "target": alloy})
    back = hydro.run(truth.with_cells(2400)).tracers[0]
    velocity = 1e3 * back.velocity[:, 0] + np.random.default_rng(0).normal(0, 7, back.time.size)
    record, output, members = (tmp_path / name for name in ("pdv.txt", "alloy.model", "members"))
    np.savetxt(record, np.column_stack([1e3 * (back.time + offset), velocity]), header="t (ns) u (m/s)")
    arguments = f"fit --case {EXAMPLE} --record back={record} -o {output} --ensemble {members} --members 1"
    assert main([*arguments.split(), "--vary", "target.c0=10", "--vary", "target.yield_stress=50%"]) == 0

    table = eosplug.load(output)
    assert table.ambient().sound_speed ** 2 == pytest.approx(c0**2, rel=0.01)
    report = json.loads(Path(f"{output}.json").read_text())
    estimate = report["parameters"]["target.yield_stress"]
    assert estimate["value"] == pytest.approx(yield_stress, rel=0.1)
    assert estimate["low"] < yield_stress < estimate["high"]
    assert report["parameters"]["target.c0"]["unit"] == "km/s"
    assert report["records"][0]["offset"] == pytest.approx(offset, abs=0.005)
    _, low, high = eosplug.hugoniot_band(output, [0.35])
    assert low < c0 + 1.028 * 0.35 < high < 1.02 * low
    assert eosplug.load(members / "member-001.eos").ambient().sound_speed == pytest.approx(c0, rel=0.02)
    assert "target.yield_stress" in json.loads((members / "members.json").read_text())["member-001"]
    assert "flyer and target" in capsys.readouterr().out and Path(f"{output}.png").exists()


@pytest.mark.parametrize(("vary", "units"), [({}, "sesame"), ({"target.c0": 0.1}, "si")])
def test_trial_closure_matches_model(design, vary, units):
    case = design
    if units == "si":
        regions = [hydro.Region("target", pressure=1e5, temperature=298.15)]
        case = hydro.Case(1.0, design.mesh, {"target": hydro.Material("ti-6al-4v")}, regions, units=units)
    (eos,) = UnknownSelector([case], ExperimentSources(), 1.0).select_unknowns(vary, "target", True).equations
    coefficients = np.full(len(eos.steps), 0.5)
    eos.linearize_at(coefficients)
    model = eos.family.build_model(eos.compute_weights(coefficients))
    expected = model.state(rho=np.array([4.3, 4.6, 4.9]), temperature=np.array([500.0, 300.0, 700.0]))
    system = eos.table.units
    actual = eos.build_closure(coefficients)(expected.rho * system.density, expected.energy * system.energy)
    increment = abs(eos.family.base.state(rho=4.9, temperature=700).pressure - expected.pressure[2])
    assert increment > 0.2
    # These states are up to 350 K off the Hugoniot, where the increment is linearized in T.
    np.testing.assert_allclose(actual.pressure / system.pressure, expected.pressure, atol=5e-3 * increment)
    np.testing.assert_allclose(actual.temperature, expected.temperature, rtol=5e-3)
    np.testing.assert_allclose(actual.sound_speed / system.speed, expected.sound_speed, rtol=5e-3)


@pytest.mark.parametrize("vary", [{}, {"target.c0": 0.1}])
def test_shots_condition_prior(design, vary):
    up = np.linspace(0.2, 1.0, 6)
    shots = {"particle_speed": up, "shock_speed": 5.4 + 1.028 * up, "shock_speed_error": 0.01}
    selector = UnknownSelector([design], ExperimentSources(hugoniot=shots), 0.7)
    (eos,) = selector.select_unknowns(vary, "target", True).equations
    model = eos.family.build_model(eos.compute_weights(0 * eos.steps))
    np.testing.assert_allclose(model.hugoniot(up).shock_speed, shots["shock_speed"], atol=0.01)


def test_constants_are_shared_unless_both_are_varied(design, selector):
    vary = {"target.yield_stress": 0.5, "target.spall": 0.5, "flyer.spall": 0.5}
    build_case = selector.select_unknowns(vary, "target", False).make_case_builder(design)
    materials = build_case([], np.array([1.0, 1.0, -1.0])).materials
    for name, spall in (("target", 4.5), ("flyer", 2.0)):
        assert materials[name].strength.yield_stress == pytest.approx(1.5 * 1.33)
        assert materials[name].spall == pytest.approx(spall)


def test_other_equation_of_state_is_not_changed(design, selector):
    unknowns = selector.select_unknowns({"target.c0": 0.1, "target.spall": 0.5}, "target", False)
    assert unknowns.match_equations(design.with_eos("flyer", {"model": "ti-6al-4v"})).keys() == {
        "flyer",
        "target",
    }
    case = design.with_eos("flyer", "copper")
    assert list(unknowns.match_equations(case)) == ["target"]
    assert list(unknowns.match_constants(case)) == [("target", "spall")]


def test_find_sample_selects_material_before_window(design):
    regions = [
        hydro.Region("impactor", **AMBIENT, velocity=[1.0]),
        hydro.Region("alloy", **AMBIENT, box=hydro.Box([0], [4])),
        hydro.Region("window", **AMBIENT, box=hydro.Box([4], [5])),
    ]
    materials = {region.material: design.materials["target"] for region in regions}
    case = dataclasses.replace(design, materials=materials, regions=regions)
    assert find_sample(case, case.tracers[0]) == "alloy"


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"c0": 0.1}, "MATERIAL is one of flyer, target"),
        ({"target.yeild_stress": 0.1}, "yield_stress"),
        ({"target.c0": 0.0}, "above 0%"),
        ({"target.s2": 0.1}, "it is 0"),
    ],
)
def test_select_unknowns_rejects_invalid_name(selector, vary, message):
    with pytest.raises(eosplug.EosError, match=message):
        selector.select_unknowns(vary, "target", False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--case {case}", "needs both"),
        ("copper --case {case} --record back=a.csv", "takes no BASE"),
        ("--case {case} --record a.csv", "TRACER=FILE"),
        ("--case {case} --record back=a.csv --vary target.c0=5 --vary target.c0=9", "two values"),
        (
            "--case {case} --record back=a.csv" + "".join(f" --vary p{i}=5" for i in range(201)),
            "limit is 200",
        ),
        ("--case {case} --record bak=a.csv", "back"),
        ("--case {case} --record back=missing.csv", "missing.csv"),
        ("--case {case} --record back=a.csv --case other.toml", "other.toml has no record"),
        ("--case {case} --record back=a.csv --steps 3", "--steps does not apply"),
    ],
)
def test_fit_command_rejects_invalid_arguments(tmp_path, capsys, arguments, message):
    assert main(["fit", *arguments.format(case=EXAMPLE).split(), "-o", str(tmp_path / "a.model")]) == 2
    assert message in capsys.readouterr().err


def test_built_in_copper_meets_measured_plateau(design, shared_data):
    """Thomas et al. (2016): 1.78 mm on 4 mm at 308 m/s."""
    copper = hydro.Material("copper", "copper")
    void, flyer, target = design.regions
    flyer = dataclasses.replace(flyer, velocity=[0.308], box=hydro.Box([-1.78], [0]))
    materials = {**design.materials, "flyer": copper, "target": copper}
    case = dataclasses.replace(design, materials=materials, regions=[void, flyer, target])
    path = shared_data / "materials/velocity_records/ofhc-cu-symmetric-impact.txt"
    (record,) = hydro.fit_records(hydro.Record(case, "back", path), vary={}).records
    is_plateau = (record.centers > 1.05) & (record.centers < 1.45)
    np.testing.assert_allclose(
        record.after_averages[is_plateau], record.measured_averages[is_plateau], rtol=0.03
    )
    assert abs(record.offset) < 0.03 * 0.956  # the time of the shock's arrival
