"""`eosplug run`: its files, restarts and failures."""

import csv
import json
import math
import resource
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOHDF import vtkHDFReader

import eosplug
import hydro
from eosplug.cli import main
from hydro.output.fields import create_hdf5_file
from hydro.output.frames import Frames

RIPPLE = Path(__file__).with_name("ripple.toml")
CASE = RIPPLE.read_text()


@pytest.fixture(scope="module")
def result():
    return hydro.run(RIPPLE)


def test_final_file_holds_the_result(ripple_output, result):
    with h5py.File(ripple_output / "final.h5") as file:
        assert file.attrs["time"] == result.time == 0.6
        assert file["pressure"].attrs["units"] == "GPa"
        assert file["rho"].shape == (96, 24)
        assert np.array_equal(file["rho"], result.rho)
        assert np.array_equal(file["volume_fraction/target"], result.volume_fraction["target"])
        assert np.array_equal(file["y"], result.centers[1])


def read_vtk_frame(path, frame_time):
    reader = vtkHDFReader()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    reader.UpdateTimeStep(frame_time)
    return reader.GetNumberOfSteps(), reader.GetOutput()


def test_vtk_reads_the_series(ripple_output, result):
    steps, image = read_vtk_frame(ripple_output / "series.vtkhdf", 0.6)
    assert steps == 5
    assert image.GetBounds()[:4] == pytest.approx((-3.5, 4.5, 0, 2))
    cell = image.ComputeCellId([50, 7, 0])
    assert vtk_to_numpy(image.GetCellData().GetArray("rho"))[cell] == pytest.approx(result.rho[50, 7])
    velocity = vtk_to_numpy(image.GetCellData().GetArray("velocity"))
    assert velocity[cell] == pytest.approx([*result.velocity[:, 50, 7], 0])
    start = read_vtk_frame(ripple_output / "series.vtkhdf", 0.0)[1]
    assert vtk_to_numpy(start.GetCellData().GetArray("pressure")).max() < 1e-3


@pytest.mark.parametrize("cells", [[6], [6, 4], [6, 4, 3]])
def test_blocks_join_into_one_series(tmp_path, cells):
    mesh = hydro.Mesh(cells, [0] * len(cells), cells)
    case = hydro.Case(1, mesh, {"gas": {"eos": "air"}}, [{"material": "gas", "rho": 1, "energy": 1}])
    rho = np.arange(math.prod(cells), dtype=float).reshape(cells)
    blocks = [(span, *mesh.full_block[1:]) for span in (slice(0, 2), slice(2, 6))]
    frames = Frames(tmp_path / "frames", case, [blocks])
    for block in blocks:
        frames.write_block(block, {"rho": rho[block]}, 0.0)
    frames.write_index(tmp_path / "series.vtkhdf", [0.0])
    assert np.array_equal(frames.read_field(0), rho)
    image = read_vtk_frame(tmp_path / "series.vtkhdf", 0.0)[1]
    assert np.array_equal(vtk_to_numpy(image.GetCellData().GetArray("rho")), rho.ravel(order="F"))


def test_tracers_record_initial_material(ripple_output):
    with (ripple_output / "tracers.csv").open(newline="") as stream:
        rows = [row for row in csv.DictReader(stream) if row["material"] == "target"]
    assert rows[0]["tracer"] == "'=1+1"
    assert (rows[0]["phase"], float(rows[0]["volume [cm^3/g]"])) == (
        "fcc",
        pytest.approx(1 / 11.34, rel=5e-3),
    )
    last = {name.split()[0]: value for name, value in rows[-1].items()}
    state = eosplug.load("lead").state(rho=1 / float(last["volume"]), temperature=float(last["temperature"]))
    assert float(last["pressure"]) == pytest.approx(state.pressure)
    assert state.pressure > 30
    assert float(rows[-1]["entropy [MJ/kg/K]"]) > float(rows[0]["entropy [MJ/kg/K]"])


def test_run_writes_summary_growth_and_animation(ripple_output):
    summary = json.loads((ripple_output / "summary.json").read_text())
    errors = summary["conservation_errors"]
    assert max(*errors["mass"].values(), *errors["momentum"].values(), errors["energy"]) < 1e-12
    assert summary["counters"]["retried_sweeps"] == 0
    assert (ripple_output / "growth.csv").read_text().startswith("time [us],position [mm],amplitude [mm]")
    with Image.open(ripple_output / "density.gif") as animation:
        assert animation.n_frames == 5


def test_growth_measures_initial_perturbation(result):
    assert result.growth.amplitude[0] == pytest.approx(0.1, abs=0.005)
    assert result.growth.position[0] == pytest.approx(0.0, abs=0.005)
    # For a sharp cosine, the integral of 4 f (1 - f) is 16 a / pi^2.
    assert result.growth.mixing_width[0] == pytest.approx(1.6 / np.pi**2, rel=0.15)


def assert_same_files(read_datasets, restarted, uninterrupted):
    for name in ("final.h5", "series.vtkhdf"):
        assert read_datasets(restarted / name) == read_datasets(uninterrupted / name)
    for name in ("tracers.csv", "growth.csv", "summary.json"):
        assert (restarted / name).read_bytes() == (uninterrupted / name).read_bytes()


def test_restart_after_sigint_and_sigkill_is_bit_identical(tmp_path, read_datasets):
    def run_until_signal(signal_number, at_frame):
        with subprocess.Popen([sys.executable, "-m", "eosplug", *command], stderr=subprocess.PIPE) as process:
            while not list(tmp_path.glob(f"broken/frames-*/000{at_frame}_*")) and process.poll() is None:
                time.sleep(0.005)
            process.send_signal(signal_number)
            return process.communicate()[1].decode(), process.returncode

    longer = CASE.replace("end_time = 0.6", "end_time = 2.0")
    (tmp_path / "case.toml").write_text(longer.replace("0.05", "0"))
    command = ["run", str(tmp_path / "case.toml"), "--out", str(tmp_path / "broken"), "--restart"]
    message, status = run_until_signal(signal.SIGINT, at_frame=1)
    assert status == 130
    assert "--restart" in message
    assert "Traceback" not in message
    assert run_until_signal(signal.SIGKILL, at_frame=2)[1] == -signal.SIGKILL
    with h5py.File(tmp_path / "broken" / "checkpoint.h5") as saved:
        assert len(saved["records/sample_times"]) > 10

    (tmp_path / "case.toml").write_text(longer)
    assert main(command) == 0
    hydro.run(tmp_path / "case.toml", tmp_path / "whole")
    assert_same_files(read_datasets, tmp_path / "broken", tmp_path / "whole")


def test_sigint_is_deferred_while_hdf5_file_is_open(tmp_path, make_gas_case):
    with (
        pytest.raises(KeyboardInterrupt),
        create_hdf5_file(tmp_path / "a.h5", make_gas_case(), "fields") as file,
    ):
        signal.raise_signal(signal.SIGINT)
        file["rho"] = 1.0
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["rho"][()] == 1.0


def test_restart_is_bit_identical_after_any_rename(tmp_path, monkeypatch, read_datasets):
    """Files appear only by renaming, so a kill can leave no other states than these."""
    output = hydro.Output(frames=2, checkpoint_seconds=0, animation=False)
    case = replace(hydro.read_case(RIPPLE).with_cells(16), end_time=0.3, output=output)
    rename = Path.replace
    states = []

    def rename_and_copy(source, target):
        if (tmp_path / "whole").exists():
            states.append(shutil.copytree(tmp_path / "whole", tmp_path / str(len(states))))
        return rename(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", rename_and_copy)
        hydro.run(case, tmp_path / "whole")
    assert len(states) > 12
    for directory in states:
        hydro.run(case, directory, restart=True)
        assert_same_files(read_datasets, directory, tmp_path / "whole")
        assert not list(directory.rglob(".*"))


def test_run_reports_full_disk_and_keeps_earlier_results(tmp_path, ripple_output, capsys):
    directory = shutil.copytree(ripple_output, tmp_path / "out")
    before = {path: path.read_bytes() for path in directory.rglob("*.*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))  # a snapshot fits, but no checkpoint
    try:
        status = main(["run", str(RIPPLE), "--out", str(directory), "--cells", "100"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2
    assert f"Cannot write {directory / 'checkpoint.h5'}" in capsys.readouterr().err
    (directory / "checkpoint.previous.h5").rename(directory / "checkpoint.h5")
    assert {path: path.read_bytes() for path in before} == before


def test_snapshots_hold_the_chosen_fields(tmp_path):
    output = hydro.Output(frames=1, fields=["pressure"], animation=False)
    hydro.run(replace(hydro.read_case(RIPPLE).with_cells(16), output=output), tmp_path)
    with h5py.File(tmp_path / "series.vtkhdf") as file:
        assert set(file["VTKHDF/CellData"]) == {"rho", "pressure"}


def test_run_reports_and_counts_off_table_state(caplog):
    regions = [
        hydro.Region("lead", rho=11340, energy=1e6),
        hydro.Region("lost", rho=11, energy=0, box=hydro.Box([2], [3])),
    ]
    materials = {"lead": hydro.Material("lead"), "lost": hydro.Material("lead")}
    result = hydro.run(hydro.Case(1e-6, hydro.Mesh([10], [0], [1]), materials, regions))
    assert "#1: this state is beyond the range of lead (too dense" in caplog.text
    assert "#2: 'lost' fills no part of the mesh" in caplog.text
    assert result.summary["counters"]["off_table.lead.dense"] >= 10 * result.steps


def test_restart_extends_a_run(tmp_path, result):
    case = hydro.read_case(RIPPLE)
    hydro.run(replace(case, end_time=0.3, output=hydro.Output(frames=2, animation=False)), tmp_path)
    longer = hydro.run(case, tmp_path, restart=True)
    assert longer.frame_times == pytest.approx(result.frame_times)
    assert np.array_equal(longer.rho, result.rho)


def test_restart_rejects_changed_case_and_corrupt_checkpoint(tmp_path, ripple_output, capsys):
    assert main(["run", str(RIPPLE), "--out", str(ripple_output), "--restart", "--eos", "target=copper"]) == 2
    assert "other equations of state" in capsys.readouterr().err
    (tmp_path / "checkpoint.h5").write_bytes((ripple_output / "checkpoint.h5").read_bytes()[:20000])
    assert main(["run", str(RIPPLE), "--out", str(tmp_path), "--restart"]) == 2
    assert "Cannot read" in capsys.readouterr().err


def test_failed_run_saves_state_and_keeps_earlier_results(tmp_path, read_datasets):
    def evaluate_with_nan_above_limit(rho, e):
        return (0.4 * rho * e if rho < 1.5 else math.nan), e, math.sqrt(0.56 * abs(e))

    def make_case(speed):
        stream = hydro.Region("brittle", rho=1, energy=1, velocity=[speed])
        return hydro.Case(0.2, hydro.Mesh([50], [0], [1], "wall"), {"brittle": {"eos": closure}}, [stream])

    closure = eosplug.Closure.from_function(evaluate_with_nan_above_limit)
    hydro.run(make_case(0.01), tmp_path)
    before = [read_datasets(tmp_path / name) for name in ("final.h5", "series.vtkhdf")]
    with pytest.raises(eosplug.EosError, match=r"brittle.*failed\.h5"):
        hydro.run(make_case(2.0), tmp_path)
    with h5py.File(tmp_path / "failed.h5") as file:
        assert np.isfinite(file["rho"]).all()
    assert [read_datasets(tmp_path / name) for name in ("final.h5", "series.vtkhdf")] == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cells", "4000000"], "GB of memory"),
        (["--eos", "tagret=lead"], "Did you mean 'target'?"),
        (["--eos", "target=laed"], "[materials.target]: Unknown material or file 'laed'"),
        (["--eos", "lead"], "NAME=SOURCE"),
    ],
)
def test_run_rejects_invalid_options_without_writing(tmp_path, capsys, options, message):
    assert main(["run", str(RIPPLE), "--out", str(tmp_path / "out"), *options]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_run_rejects_tracer_histories_that_exceed_memory(monkeypatch):
    monkeypatch.setattr("hydro.simulation.memory.get_available_bytes", lambda: 1e8)
    materials = {"gas": hydro.Material("air")}
    tracers = [hydro.Tracer([0.5], name=f"t{index}") for index in range(1000)]
    case = hydro.Case(
        1.0, hydro.Mesh([8], [0], [1]), materials, [hydro.Region("gas", 1e-3, 1e-4)], tracers=tracers
    )
    with pytest.raises(eosplug.EosError, match=r"1,000 tracers with 2,000 samples.*Lower `tracer_samples`"):
        hydro.run(case)


def test_run_does_not_import_torch(ripple_output):
    script = f"import hydro, sys; hydro.run({str(RIPPLE)!r}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
