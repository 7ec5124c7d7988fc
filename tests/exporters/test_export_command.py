import onnxruntime
import pytest

import eosplug
from eosplug.cli import main


def test_export_table_stores_units(tmp_path, air):
    assert main(["export", "air", "--format", "table", "--units", "SI", "-o", str(tmp_path / "air.eos")]) == 0
    stored = eosplug.Eos.read(tmp_path / "air.eos")
    assert stored(1.2, 2e5).pressure == pytest.approx(1e9 * air(1.2e-3, 0.2).pressure)


def test_export_onnx_accepts_inputs_and_units(tmp_path):
    path = str(tmp_path / "air.onnx")
    options = ["--format", "onnx", "--inputs", "rho,energy", "--units", "si"]
    assert main(["export", "ideal-gas(gamma=1.4)", *options, "-o", path]) == 0
    (pressure,) = onnxruntime.InferenceSession(path).run(["pressure"], {"rho": [1.2], "energy": [2e5]})
    assert pressure == pytest.approx([0.4 * 1.2 * 2e5])


def test_export_native_uses_source_file_stem(tmp_path, air):
    """Both files have the same material name. Neither export may overwrite the other, or its source."""
    for name in ("first", "second"):
        air.save(path := tmp_path / f"{name}.eos")
        assert main(["export", str(path), "--format", "native", "-o", str(tmp_path / "eos")]) == 0
    assert sorted(path.name for path in tmp_path.glob("eos/*.eos")) == ["first.eos", "second.eos"]
    assert main(["export", str(path), "--format", "native", "--units", "si", "-o", str(tmp_path)]) == 2


def test_export_rejects_invalid_destination(tmp_path, air, capsys):
    air.save(path := tmp_path / "air.eos")
    assert main(["export", str(path), "--format", "swift", "-o", str(path)]) == 2
    assert main(["export", str(path), "--format", "native", "-o", str(path)]) == 2
    assert main(["export", str(path), "--format", "swift", "-o", str(tmp_path)]) == 2
    assert [line.split(" is ")[1][:8] for line in capsys.readouterr().err.splitlines()] == [
        "the sour",
        "a file. ",
        "a direct",
    ]


def test_export_formula_sets_mean_atom(tmp_path, capsys):
    options = ["--format", "sesame", "--points", "20", "20", "--formula", "Mg2SiO4"]
    assert main(["export", "air", *options, "-o", str(tmp_path / "air.ses")]) == 0
    assert "Z = 10, A = 20.09" in capsys.readouterr().out
