"""Write one small file of each stored format, and the values that the installed release computes from it.

    PYTHONPATH=RELEASE_CHECKOUT python tests/released/write_fixtures.py tests/released/COMMIT

Run it once for each release. Never rewrite an existing directory with later code.
"""

import argparse
import dataclasses
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

import eosplug
import exporters
import hydro
from eosplug.audit import check
from eosplug.fitting.corrections.corrected_model import Rescaled
from eosplug.fitting.templates import Transition
from eosplug.models.metals import Metal
from eosplug.models.table_model import TableModel

STATE_COUNT = 6
STATE_FIELDS = ("pressure", "energy", "entropy", "sound_speed", "phase")
# A fit stores a table, whose size grows with its range.
FIT_OPTIONS = {"rho": (9.0, 9.15), "temperature": (400.0, 430.0), "samples": 200, "steps": 3}
FIT_BASE = "vinet(rho0=8.9, k0=160, t_max=2e4)"
FIT_TARGET = "vinet(rho0=8.9, k0=140, gamma0=2, t_max=2e4)"
REPORT_STRIDE = 500  # a fit's report keeps one in this many of its held-out states
ANALYTIC_SPECS = (
    "ideal-gas(gamma=1.3, cv=9e-4)",
    "stiffened-gas(gamma=4.4, p_inf=0.6, q=0.1)",
    "noble-abel(gamma=1.25, b=1.0)",
    "van-der-waals(a=0.17, b=1.7)",
    "jwl(rho0=1.63, a=371.2, b=3.231, r1=4.15, r2=0.95, omega=0.3)",
    "mie-gruneisen(rho0=2.7, c0=5.33, s=1.34, gamma0=2)",
    "vinet(rho0=8.9, k0=140)",
    "birch-murnaghan(rho0=3.2, k0=128, k0_prime=4.2)",
)
END_TIME = 0.2
EXTENDED_END_TIME = 0.3
CASE = f"""\
end_time = {END_TIME}
mesh = {{ cells = [10, 6], lower = [0.0, 0.0], upper = [5.0, 3.0] }}
tracers = [{{ position = [2.8, 1.2], name = "gauge" }}]
output = {{ frames = 1, animation = false }}

[materials]
gas = {{ eos = "air" }}
flyer = {{ eos = "multiphase.eos", strength = {{ shear_modulus = 45.0, yield_stress = 0.09 }} }}
target = {{ eos = "multiphase.eos", strength = "copper" }}

[[regions]]
material = "gas"
pressure = 1e-4
temperature = 298.15

[[regions]]
material = "target"
surface = {{ position = 2.4, axis = "x", side = "above" }}
pressure = 1e-4
temperature = 298.15

[[regions]]
material = "flyer"
box = {{ lower = [0.7, 0.0], upper = [2.4, 1.8] }}
pressure = 1e-4
temperature = 298.15
velocity = [0.4, 0.05]
"""


def build_copper(changes=None):
    """Copper's solid and liquid over a narrow range that includes tension and melting."""
    copper = eosplug.load_model("copper").with_parameters(changes or {}, "copper")
    return Metal(**copper.arguments() | {"rho": (7.9, 10.0), "temperature": (250.0, 2000.0)})


def write_tables(directory):
    spec = "noble-abel(gamma=1.3, b=1.0, rho_min=0.05, rho_max=0.1, t_min=300, t_max=500)"
    gas = eosplug.tabulate(eosplug.load_model(spec), tolerance=1e-4)
    gas.save(directory / "smooth.eos")
    gas.in_units("si").save(directory / "converted-si.eos")
    eosplug.tabulate(build_copper(), tolerance=2e-2).save(directory / "multiphase.eos")


def write_models(directory):
    for spec in ANALYTIC_SPECS:
        eosplug.load_model(spec).save(directory / f"{spec.partition('(')[0]}.model")
    Transition(location=0.1, strength=0.12, gas_constant=1.3e-4).save(directory / "transition.model")
    build_copper().save(directory / "metal.model")
    eosplug.mie(repulsive=12).save(directory / "mie.model")
    # A fit stores these two around its base.
    TableModel(eosplug.load(directory / "smooth.eos")).save(directory / "table.model")
    Rescaled(eosplug.load_model("copper"), 7.9).save(directory / "rescaled.model")


def save_fit(model, path):
    report = model.report
    model.report = dataclasses.replace(
        report,
        rho=report.rho[::REPORT_STRIDE],
        temperature=report.temperature[::REPORT_STRIDE],
        errors={stage: errors[:, ::REPORT_STRIDE] for stage, errors in report.errors.items()},
    )
    model.save(path)


def write_fits(directory):
    for method in ("gc", "agc", "sc", "esc"):
        save_fit(eosplug.fit(FIT_BASE, FIT_TARGET, method, **FIT_OPTIONS), directory / f"fit-{method}.model")
    model = eosplug.fit(FIT_BASE, FIT_TARGET, "esc", loss="l2", **FIT_OPTIONS)
    save_fit(model, directory / "fit-esc-l2.model")
    model = eosplug.fit(build_copper({"fcc.bulk_modulus": 150.0}), build_copper(), samples=200, steps=3)
    save_fit(model, directory / "fit-phase.model")


def write_experiment_fits(directory):
    up = np.array([0.04, 0.06, 0.08, 0.1])
    shots = {"particle_speed": up, "shock_speed": 3.99 + 1.49 * up + np.array([4, -3, 2, -4]) * 1e-3}
    base = "vinet(rho0=8.9, k0=140, rho_min=8.85, rho_max=9.2, t_min=290, t_max=330)"
    eosplug.fit_experiments(base, hugoniot=shots).save(directory / "shots.model")
    eosplug.fit_experiments(build_copper(), hugoniot=shots).save(directory / "shots-metal.model")


def write_fluid_fit(directory):
    rho, temperature = np.random.default_rng(0).uniform([0.05, 1.5], [0.8, 3.0], (40, 2)).T
    state = eosplug.mie(repulsive=12).state(rho=rho, temperature=temperature)
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "fluid.csv")
        columns = np.column_stack([rho, temperature, state.pressure, state.energy])
        np.savetxt(path, columns, delimiter=",", header="rho*,T*,P*,U*", comments="")
        eosplug.fit_fluid(path, steps=30).save(directory / "fit-fluid.model")


def write_graphs(directory):
    exporters.export(ANALYTIC_SPECS[0], "onnx", directory / "temperature.onnx")
    exporters.export(
        ANALYTIC_SPECS[2], "onnx", directory / "energy-si.onnx", units="si", inputs=("rho", "energy")
    )


def write_run(directory):
    (directory / "case.toml").write_text(CASE)
    hydro.run(directory / "case.toml", out=directory / "run", threads=1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy = Path(shutil.copytree(directory, Path(temporary_directory, "copy")))
        table = copy / "multiphase.eos"
        hydro.compare(copy / "case.toml", "target", table, {"same": table}, copy / "comparison")
        shutil.copy(copy / "comparison" / "summary.json", directory / "comparison.json")
        (copy / "case.toml").write_text(CASE.replace(str(END_TIME), str(EXTENDED_END_TIME), 1))
        result = hydro.run(copy / "case.toml", out=copy / "run", restart=True, threads=1)
    fields = {name: result.fields[name].round(6).tolist() for name in ("rho", "pressure", "plastic_strain")}
    (directory / "extended-run.json").write_text(json.dumps({"end_time": result.time, "fields": fields}))


def write_audit_report(directory):
    (directory / "check.json").write_text(json.dumps(check(directory / "smooth.eos")))


def record_states(material, rho, temperature):
    state = material.state(rho=rho, temperature=temperature)
    return {name: getattr(state, name).tolist() for name in STATE_FIELDS}


def record_material(path):
    """Return the metadata of the material in `path`, and its states at seeded points inside its range."""
    units = "si" if path.stem.endswith("-si") else None
    material = eosplug.load_model(path) if path.suffix == ".model" else eosplug.load(path, units=units)
    fractions = np.random.default_rng(0).permuted(np.tile(np.linspace(0.1, 0.9, STATE_COUNT), (2, 1)), axis=1)
    rho, temperature = (
        low * (high / low) ** fraction
        for (low, high), fraction in zip(
            (material.rho_range, material.temperature_range), fractions, strict=True
        )
    )
    record = {
        "name": material.name,
        "units": material.units.name,
        "phases": list(material.phases),
        "inputs": {"rho": rho.tolist(), "temperature": temperature.tolist()},
        "states": record_states(material, rho, temperature),
    }
    if report := getattr(material, "report", None):
        record["report"] = report.as_dict()
        record["bare_pressure"] = record_states(material.bare, rho, temperature)["pressure"]
    if path.stem.startswith("shots"):
        record["hugoniot_band"] = np.array(eosplug.hugoniot_band(material, up=[0.1], level=0.9)).tolist()
    return record


def write_expected_values(directory):
    paths = sorted(path for path in directory.iterdir() if path.suffix in (".eos", ".model", ".onnx"))
    lines = [f"{json.dumps(path.name)}: {json.dumps(record_material(path))}" for path in paths]
    (directory / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a new directory, named after the release's commit")
    directory = parser.parse_args().directory
    directory.mkdir()
    write_tables(directory)
    write_models(directory)
    write_fits(directory)
    write_experiment_fits(directory)
    write_fluid_fit(directory)
    write_graphs(directory)
    write_run(directory)
    write_audit_report(directory)
    write_expected_values(directory)


if __name__ == "__main__":
    main()
