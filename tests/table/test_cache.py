"""The cache, on a copy of the package that the tests edit."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import eosplug
from eosplug.models import Multiphase, register_type, storage
from eosplug.sources import cache


@pytest.fixture
def package(tmp_path, monkeypatch):
    ignore = shutil.ignore_patterns("__pycache__", "precompiled")
    copy = shutil.copytree(cache._PACKAGE, tmp_path / "eosplug", ignore=ignore)
    monkeypatch.setattr(cache, "_PACKAGE", copy)
    monkeypatch.setenv("EOSPLUG_CACHE", str(tmp_path / "cache"))
    return copy


def test_key_covers_every_package_file(package):
    paths = [path for path in package.rglob("*") if path.is_file() and path.name != "py.typed"]
    keys = {cache._compute_key("lead", [])}
    for path in paths:
        path.write_bytes(path.read_bytes() + b"\n")
        os.utime(path, (0, 0))  # as if edited before this process began
        keys.add(cache._compute_key("lead", []))
    assert package / "models" / "metals.json" in paths
    assert len(keys) == len(paths) + 1


def test_table_is_not_stored_after_package_edit(package, gas):
    (package / "models" / "metals.json").write_text("{}")
    assert cache.load_or_build_table(lambda: gas, "gas") is gas
    assert not cache.get_cache_directory().exists()


def test_table_is_not_stored_if_input_changes_during_build(package, gas, tmp_path):
    source = tmp_path / "source.txt"
    source.write_text("one")
    cache.load_or_build_table(lambda: source.write_text("two") and gas, "gas", [source])
    assert not cache.get_cache_directory().exists()


def test_model_file_reloads_after_user_class_changes(package, tmp_path, monkeypatch):
    with pytest.raises(eosplug.EosError):  # imports every built-in type, which the copy below would lose
        storage._find_class("absent")
    monkeypatch.setattr(storage, "_CLASSES", dict(storage._CLASSES))
    for gas_constant in (2e-4, 3e-4):

        @register_type("user-gas")
        @dataclass
        class Gas:
            def __call__(self, rho, t, gas_constant=gas_constant):
                return t * (gas_constant * rho.log() + 7e-4 * (1 - t.log()))

        Multiphase("gas", {"gas": Gas()}, (1, 2), (200, 400)).save(tmp_path / "gas.model")
        state = eosplug.load(tmp_path / "gas.model").state(rho=1.5, temperature=300.0)
        assert state.pressure == pytest.approx(450 * gas_constant, rel=1e-5)


def test_eviction_removes_only_cached_tables(package, gas, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1)
    gas.save(cache.get_cache_directory() / "table-iron.eos")
    cache.load_or_build_table(lambda: gas, "gas")
    assert [path.name for path in cache.get_cache_directory().iterdir()] == ["table-iron.eos"]


def test_cache_hit_repeats_reader_messages(package, tmp_path, caplog):
    axes = np.geomspace(1, 10, 12), np.geomspace(300, 3000, 12)
    rows = [f"{rho},{t},{4e-4 * rho * t},{1e-3 * t},7" for rho in axes[0] for t in axes[1]]
    path = tmp_path / "gas.csv"
    path.write_text("\n".join(["rho (g/cm^3),T (K),P (GPa),e (MJ/kg),Run", *rows]))
    for _ in range(2):
        eosplug.load(path)
    assert len(list(cache.get_cache_directory().iterdir())) == 1
    assert caplog.messages.count("gas.csv: used 144 rows. Unused columns: 'Run'.") == 2


def test_only_first_use_of_built_in_logs_progress(package, caplog):
    for _ in range(2):
        eosplug.load("lucite(rho_min=1, rho_max=1.5, t_max=1000)")
    assert caplog.messages == ["Building the table of pmma, to be cached."]


def test_run_builds_each_missing_table_once_in_child_processes(tmp_path):
    script = """
import sys, hydro

specs = [f"lucite(rho_min=1, rho_max=1.5, t_max={t_max})" for t_max in (900, 1000, 900)]
materials = {name: hydro.Material(spec) for name, spec in zip("abc", specs)}
case = hydro.Case(0.1, hydro.Mesh([8], [0], [1]), materials, [hydro.Region("a", 1.2, 0.2)])
hydro.run(case)
print([closure.temperature_range[1] for closure in case.closures.values()], "torch" in sys.modules)
"""
    environment = os.environ | {"EOSPLUG_CACHE": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert run.stdout == "[900.0, 1000.0, 900.0] False\n", run.stderr
    assert run.stderr.count("Building the table of pmma") == 1
    assert len(list(tmp_path.glob("*.eos"))) == 2
