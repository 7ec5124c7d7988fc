"""The Python interface behaves as the manual and the command line do."""

import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import eosplug
import exporters


def test_dotted_names_in_docs_resolve_after_plain_import():
    pages = (Path(__file__).parents[1] / "docs").rglob("*.md")
    names = {
        name for page in pages for name in re.findall(r"`(eosplug(?:\.[A-Za-z_]\w+)+)", page.read_text())
    }
    names -= {"eosplug.lock", "eosplug.f90", "eosplug.pc", "eosplug.mod"}
    assert {"eosplug.audit.check", "eosplug.models.Multiphase"} <= names
    subprocess.run(
        [sys.executable, "-c", "\n".join(["import eosplug", *sorted(names, reverse=True)])], check=True
    )


def test_plain_import_loads_no_numerical_library():
    script = "import sys, eosplug; assert not {'numba', 'numpy', 'torch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_stub_lists_every_subpackage():
    submodules = {module.name for module in pkgutil.iter_modules(eosplug.__path__)} - {"__main__"}
    assert set(dir(eosplug)) - set(eosplug.__all__) == submodules | {"units"}


def test_public_names_resolve():
    assert all(callable(getattr(eosplug, name)) for name in eosplug.__all__)


def test_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="attribute missing"):
        _ = eosplug.missing


def test_export_accepts_command_line_syntax(tmp_path):
    exporters.export("ideal-gas", "ONNX", tmp_path / "gas.onnx", inputs="rho,Energy")
    assert eosplug.load(tmp_path / "gas.onnx").thermal_variable == "energy"


def test_read_rejects_missing_file(tmp_path):
    with pytest.raises(eosplug.EosError, match="No such file"):
        eosplug.Eos.read(tmp_path / "missing.eos")
