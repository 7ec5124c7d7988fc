"""Run the examples of Kevrekidis et al. (arXiv:2406.19957), and assert that paper's findings."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        namespace = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        (figure,) = tmp_path.glob("*.png")
        assert figure.stat().st_size > 10_000
        return namespace

    return run_script


def test_agc_is_more_accurate_than_gc_at_melting(run_example):
    error = run_example("paper_31_graph_corrections")["error"]
    assert error["agc"] < 0.2 * error["gc"]


def test_symplectic_network_corrects_lead(run_example):
    error = run_example("paper_32_symplectic_losses")["error"]
    assert max(error["l2"], error["lh*"]) < 0.5 * error["perturbed"]
    assert error["default"] < 0.2 * min(error["l2"], error["lh*"])


def test_symplectic_network_maps_copper_to_lead(run_example):
    report = run_example("paper_33_copper_to_lead")["model"].report.as_dict()["held_out"]
    assert report["after"]["pressure"]["rms"] < 0.02 * report["before"]["pressure"]["rms"]


def test_template_transition_follows_location_parameter(run_example):
    namespace = run_example("paper_34_template")
    first, middle, last = namespace["melting_rho"].values()
    assert abs(last - first) > 0.1
    assert middle == pytest.approx((first + last) / 2, abs=0.1 * abs(last - first))
    assert namespace["recovered"] == pytest.approx(0.102, abs=1e-4)


def test_manifold_losses_move_kink_and_l2_does_not(run_example):
    kink_error = run_example("paper_b1_moving_kink")["kink_error"]
    assert kink_error["harder", "l2"] > 0.5
    assert max(kink_error[pair, loss] for pair in ("paper", "harder") for loss in ("lh*", "lhx*")) < 0.2


def test_correction_is_accurate_over_six_decades_of_pressure(run_example, shared_data):
    table_path = shared_data / "tables" / "aneos_iron" / "NEW-SESAME-STD.TXT"
    error = run_example("multiscale_iron", table_path)["error"]
    assert len(error["corrected"]) >= 6
    assert error["corrected"].max() < 0.05 < error["base"].min()
    assert np.all(error["corrected"] < 0.2 * error["base"])
