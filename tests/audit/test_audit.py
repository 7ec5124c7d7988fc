import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import eosplug
from eosplug.audit import build_figure, check
from eosplug.audit.report import format_report
from eosplug.audit.violations import find_grid_violations
from eosplug.cli import main
from eosplug.core.grid import Grid

RHO = np.geomspace(0.05, 2.4, 60)
TEMPERATURE = np.geomspace(0.7, 3, 40)


def make_van_der_waals_grid(attraction=3.0):
    """In units of the critical point. The first law needs an `attraction` of 3."""
    rho, temperature = np.meshgrid(RHO, TEMPERATURE, indexing="ij")
    pressure = 8 * temperature * rho / (3 - rho) - 3 * rho**2
    return Grid("fluid", "test", RHO, TEMPERATURE, pressure, 4 * temperature - attraction * rho)


def write_csv(grid, path):
    columns = [*np.meshgrid(grid.rho, grid.temperature, indexing="ij"), grid.pressure, grid.energy]
    np.savetxt(path, np.reshape(columns, (4, -1)).T, delimiter=",", header="rho_g_cc,T_K,P_GPa,e_MJ_kg")
    return str(path)


def test_first_law_residual_matches_closed_form():
    assert find_grid_violations(make_van_der_waals_grid()).first_law.max() < 1e-3
    rho = np.sqrt(RHO[40] * RHO[41])
    temperature = TEMPERATURE[20:22].mean()
    thermal = 8 * temperature / (3 - rho)
    scale = thermal - 3 * rho + thermal + 6 * rho + 0.01 * 4 * temperature
    assert find_grid_violations(make_van_der_waals_grid(6.0)).first_law[40, 20] == pytest.approx(
        3 * rho / scale, rel=0.01
    )


def test_check_reports_violations_that_import_removes(tmp_path, capsys):
    grid = make_van_der_waals_grid()
    grid.energy[5, 30] -= 1
    grid.pressure[-1, -1] = np.nan
    assert main(["check", write_csv(grid, tmp_path / "fluid.csv"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert report["range"] == {"rho": pytest.approx([0.05, 2.4]), "temperature": pytest.approx([0.7, 3])}
    assert not report["stable"]
    assert (report["unstable"]["cv"]["cells"], report["unstable"]["missing"]["cells"]) == (2, 1)
    (unstable_region,) = report["unstable"]["modulus"]["regions"]
    spinodal = np.sort(np.roots([1, -6, 9, -4 * 0.7]))[:2]
    assert unstable_region["rho"] == pytest.approx(spinodal, rel=0.07)
    assert unstable_region["temperature"] == pytest.approx([0.7, 1], rel=0.04)
    assert report["import"]["result"]["stable"]
    assert report["import"]["result"]["first_law"]["median"] < 1e-6


def test_check_detects_inconsistent_closure():
    closure = eosplug.Closure.from_function(
        lambda rho, e: (0.4 * rho * e, 1e3 * e * rho, e**0.5), (1, 2), (1e2, 1e3)
    )
    assert check(closure)["first_law"]["median"] == pytest.approx(1 / (0.4 + 0.4 + 1 + 0.01), rel=1e-3)


def test_check_prints_text_report_of_saved_table(tmp_path, capsys):
    eosplug.load("air", "si").save(tmp_path / "air.eos")
    assert main(["check", str(tmp_path / "air.eos")]) == 0
    text = capsys.readouterr().out
    assert "si; shown here in sesame" in text
    assert "c = 0.346" in text
    assert "positive in every cell" in text


def test_command_exits_silently_on_broken_pipe():
    eosplug.load("air")  # a first use prints a progress message
    command = [sys.executable, "-m", "eosplug", "check", "air"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_check_audits_file_whose_import_fails(tmp_path):
    grid = make_van_der_waals_grid()
    grid.energy[:] *= -1
    source = write_csv(grid, tmp_path / "negated-energy.csv")
    report = check(source)
    assert report["unstable"]["cv"]["fraction"] == 1
    assert report["import"]["failure"] in format_report(report)
    assert build_figure(source).axes[0].get_title() == "First-law residual of the file"


def test_check_reports_aneos_iron_as_consistent(shared_data):
    report = check(shared_data / "tables/aneos_iron/NEW-SESAME-STD.TXT")
    assert report["first_law"]["median"] < 1e-3
    assert "solid+fluid" in report["phases"]
    assert report["import"]["result"]["stable"]


def test_plot_writes_image_and_rejects_invalid_arguments(tmp_path, capsys):
    source = write_csv(make_van_der_waals_grid(), tmp_path / "fluid $1$.csv")
    assert main(["plot", source, "-o", str(tmp_path / "fluid.png")]) == 0
    assert len(Image.open(tmp_path / "fluid.png").getcolors(1 << 24)) > 500
    assert main(["plot", source, "-o", str(tmp_path / "fluid.pgn")]) == 2
    assert main(["check", "coper"]) == 2
    assert "Did you mean 'copper'" in capsys.readouterr().err
