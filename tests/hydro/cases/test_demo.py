"""The demo from start to end, on a coarse mesh."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import eosplug
from eosplug.cli import main
from hydro.output.directory import lock_output_directory


def test_demo_reconstructs_the_flow(tmp_path):
    assert main(["demo", "--out", str(tmp_path), "--cells", "112"]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    rms = summary["density_rms"]
    assert rms["agc"] < 0.05 * rms["perturbed"]
    assert rms["phase"] < 0.01 * rms["perturbed"]
    assert 0 < rms["floor"] < rms["phase"]
    sound_speed_errors = {
        name: errors["sound_speed"]["p90"] for name, errors in summary["eos_errors"].items()
    }
    assert sound_speed_errors["phase"] < 0.05 * sound_speed_errors["perturbed"]
    for run in ("truth", "phase", "agc"):
        assert summary["runs"][run]["tracer_phases"]["A"] == ["fcc", "hcp", "bcc", "liquid"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 7
    assert page.count("was given") == 2

    for method in ("phase", "agc"):
        path = tmp_path / f"lead-{method}.onnx"
        assert path.stat().st_size < 1e6
        stored = np.concatenate(
            [onnx.numpy_helper.to_array(x).ravel() for x in onnx.load(path).graph.initializer]
        )
        weights = eosplug.load_model(path.with_suffix(".model")).branches["liquid"].weights.numpy()
        assert np.isin(weights[:36], stored).all()

    graph = onnxruntime.InferenceSession(tmp_path / "lead-phase.onnx")
    (pressure,) = graph.run(["pressure"], {"rho": [16.0], "temperature": [1000.0]})
    assert pressure == pytest.approx(
        eosplug.load("lead").state(rho=16.0, temperature=1000.0).pressure, rel=1e-3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--methods", "agc,ecs"], "Did you mean 'esc'?"),
        (["--cells", "9000000"], "memory"),
        (["--seed", "-1"], "--seed"),
    ],
)
def test_demo_rejects_invalid_options_before_fitting(tmp_path, capsys, options, message):
    assert main(["demo", "--out", str(tmp_path), *options]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "name",
    ["demo.toml", "lead-agc.model", "lead-phase.eos", "lead-agc.onnx", "report.html", "runs/3-agc/final.h5"],
)
def test_demo_rejects_a_user_file_before_fitting(tmp_path, capsys, read_tree, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert f"{name}: refusing to overwrite" in capsys.readouterr().err
    assert read_tree(tmp_path) == {name: b"mine"}


def test_demo_rejects_a_locked_directory(tmp_path, capsys):
    with lock_output_directory(tmp_path):
        assert main(["demo", "--out", str(tmp_path)]) == 2
    assert "locked" in capsys.readouterr().err
