"""A run replaces only recorded files, and locks its directory."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hydro
from eosplug import EosError
from hydro.output.directory import lock_output_directory
from hydro.output.manifest import MANIFEST_NAME
from hydro.simulation import Simulation, StepError

RESULT_NAMES = ["final.h5", "series.vtkhdf", "summary.json", "tracers.csv", "density.gif"]


def write_user_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"the user's {name}")
    return {name: (directory / name).read_bytes() for name in names}


def test_run_keeps_unrecorded_files(tmp_path, ripple_output, make_gas_case, read_tree):
    names = ["density.gif", "failed.h5", "checkpoint.previous.h5", "frames-20260107/0000_0-16.h5"]
    expected = write_user_files(tmp_path, [*names, ".final.0123abcd.h5"])
    expected["growth.csv"] = Path(
        shutil.copy(ripple_output / "growth.csv", tmp_path)
    ).read_bytes()  # in our format
    first_frames = hydro.run(make_gas_case(), tmp_path).frames.directory
    expected |= write_user_files(tmp_path, [f"{first_frames.name}/notes.txt"])
    hydro.run(make_gas_case(cfl=0.5, tracers=()), tmp_path)
    assert expected.items() <= read_tree(tmp_path).items()
    assert [path.name for path in first_frames.iterdir()] == ["notes.txt"]
    assert not (tmp_path / "tracers.csv").exists()


@pytest.mark.parametrize("name", [*RESULT_NAMES, "unfinished.vtkhdf", "checkpoint.h5"])
@pytest.mark.parametrize("is_recorded", [False, True])
def test_run_rejects_a_user_file_before_loading_materials(
    tmp_path, make_gas_case, read_tree, name, is_recorded
):
    if is_recorded:
        hydro.run(make_gas_case(animation=name == "density.gif"), tmp_path)
    write_user_files(tmp_path, [name])
    expected = read_tree(tmp_path)
    with pytest.raises(EosError, match=re.escape(f"{tmp_path / name}: refusing to overwrite")):
        hydro.run(make_gas_case("missing.eos", animation=True), tmp_path)
    assert read_tree(tmp_path) == expected


def test_run_rejects_a_copy_of_another_runs_result(tmp_path, ripple_output, make_gas_case):
    shutil.copy(ripple_output / "final.h5", tmp_path)
    with pytest.raises(EosError, match="refusing to overwrite"):
        hydro.run(make_gas_case(), tmp_path)


def test_run_keeps_stale_files_that_the_user_edited(tmp_path, make_gas_case):
    snapshot = next(hydro.run(make_gas_case(), tmp_path).frames.directory.iterdir())
    for path in (tmp_path / "tracers.csv", snapshot):
        path.write_bytes(path.read_bytes()[:-1] + b"!")  # the size is unchanged
    hydro.run(make_gas_case(tracers=()), tmp_path)
    assert (tmp_path / "tracers.csv").exists()
    assert list(snapshot.parent.iterdir()) == [snapshot]


def test_run_keeps_a_file_created_while_it_runs(tmp_path, make_gas_case, monkeypatch):
    step = Simulation.take_step

    def write_and_step(simulation, until):
        (tmp_path / "summary.json").write_text("mine")
        step(simulation, until)

    monkeypatch.setattr(Simulation, "take_step", write_and_step)
    with pytest.raises(EosError, match="refusing to overwrite"):
        hydro.run(make_gas_case(), tmp_path)
    assert (tmp_path / "summary.json").read_text() == "mine"


def test_failed_state_does_not_overwrite_a_user_file(tmp_path, make_gas_case, monkeypatch, read_tree):
    def raise_step_error(*_):
        raise StepError("Injected failure.")

    expected = write_user_files(tmp_path, ["failed.h5"])
    monkeypatch.setattr(Simulation, "take_step", raise_step_error)
    for _ in range(2):
        with pytest.raises(StepError, match=r"failed-2\.h5"):
            hydro.run(make_gas_case(), tmp_path)
    assert expected.items() <= read_tree(tmp_path).items()


def test_manifest_cannot_name_a_file_outside_its_directory(tmp_path, make_gas_case):
    directory = tmp_path / "out"
    frames = hydro.run(make_gas_case(), directory).frames.directory
    shutil.copy(directory / "final.h5", tmp_path)
    manifest = directory / MANIFEST_NAME
    line = next(line for line in manifest.read_text().splitlines() if line.endswith("final.h5"))
    manifest.write_text(manifest.read_text() + line.replace("final", f"{frames.name}/../../final") + "\nab12")
    hydro.run(make_gas_case(), directory)
    assert (tmp_path / "final.h5").exists()


def test_rerun_succeeds_after_a_kill_at_every_rename_and_removal(
    tmp_path, make_gas_case, monkeypatch, read_tree
):
    directory = tmp_path / "out"
    states = []
    hydro.run(make_gas_case(frames=1, end_time=0.1), directory)
    expected = write_user_files(directory, ["growth.csv"])
    case = make_gas_case(frames=1, end_time=0.1, cfl=0.8, tracers=())

    def copy_state_before(operation):
        def call_and_copy(*arguments, **options):
            states.append(shutil.copytree(directory, tmp_path / str(len(states))))
            return operation(*arguments, **options)

        return call_and_copy

    with monkeypatch.context() as patched:
        for name in ("replace", "unlink"):
            patched.setattr(Path, name, copy_state_before(getattr(Path, name)))
        hydro.run(case, directory)
    assert len(states) > 20
    for index, state in enumerate(states):
        has_started = (state / "checkpoint.previous.h5").exists()
        hydro.run(case, state, restart=has_started and index % 2 == 0)
        assert expected.items() <= read_tree(state).items()
        assert sorted(path.name.partition("-")[0] for path in state.iterdir()) == [
            "checkpoint.h5", "eosplug", "final.h5", "frames", "growth.csv", "series.vtkhdf", "summary.json",
        ]  # fmt: skip


@pytest.mark.parametrize("restart", [False, True])
def test_run_backs_up_output_that_has_no_manifest(tmp_path, make_gas_case, read_tree, restart):
    hydro.run(make_gas_case(animation=True), tmp_path)
    (tmp_path / MANIFEST_NAME).unlink()
    with (tmp_path / "tracers.csv").open("a") as stream:
        stream.write("an annotation\n")
    expected = set(read_tree(tmp_path).values())
    for _ in range(2):
        assert hydro.run(make_gas_case(end_time=0.8), tmp_path, restart=restart).time == 0.8
    assert expected <= set(read_tree(tmp_path).values())
    assert {path.name.replace(".previous", "") for path in tmp_path.glob("*.previous*")} == {
        *RESULT_NAMES,
        "checkpoint.h5",
    }


def test_run_rejects_a_user_file_among_output_that_has_no_manifest(tmp_path, make_gas_case):
    hydro.run(make_gas_case(), tmp_path)
    (tmp_path / MANIFEST_NAME).unlink()
    (tmp_path / "summary.json").write_text('{"mine": 1}')
    with pytest.raises(EosError, match=r"summary\.json: refusing"):
        hydro.run(make_gas_case(), tmp_path)


LOCKING_SCRIPT = """
import sys
import hydro
from hydro.simulation import Simulation

Simulation.take_step = lambda *_: (print("stepping", flush=True), sys.stdin.read())
hydro.run(hydro.read_case(sys.argv[1]).with_cells(16), sys.argv[2])
"""


def test_lock_is_held_until_the_process_is_killed(tmp_path, make_gas_case, read_tree):
    command = [sys.executable, "-c", LOCKING_SCRIPT, Path(__file__).with_name("ripple.toml"), tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "stepping\n"
            expected = read_tree(tmp_path)
            for restart in (False, True):
                with pytest.raises(EosError, match="locked by a run in progress"):
                    hydro.run(make_gas_case(), tmp_path, restart=restart)
            assert read_tree(tmp_path) == expected
        finally:
            process.kill()
    hydro.run(make_gas_case(), tmp_path)


def test_lock_excludes_the_same_process_through_a_symlink(tmp_path, make_gas_case):
    (tmp_path / "link").symlink_to(tmp_path / "out")
    with lock_output_directory(tmp_path / "out"), pytest.raises(EosError, match="locked"):
        hydro.run(make_gas_case(), tmp_path / "link")
