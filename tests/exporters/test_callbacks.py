import ctypes
import runpy
from pathlib import Path

import numpy as np
import pytest

from eosplug import Closure, Status
from hydro.exact import Side, exact_riemann

HOSTS = Path(__file__).parents[2] / "examples" / "hosts"


def test_pyclaw_host_matches_exact_copper_impact(copper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # PyClaw writes a log
    run = runpy.run_path(str(HOSTS / "pyclaw_impact.py"), run_name="__main__")
    solution = exact_riemann(Side(copper, velocity=2.0), Side(copper))
    exact = solution.sample(run["x"], run["END_TIME"])
    assert run["plateau"] == pytest.approx(solution.pressure, rel=1e-3)
    for name in ("rho", "velocity", "pressure"):
        assert np.abs(run[name] - getattr(exact, name)).mean() < 0.005 * np.ptp(getattr(exact, name))


def test_callback_is_callable_through_c_abi(copper):
    function, context = copper.callback
    evaluate = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, *[ctypes.c_void_p] * 6)(function)
    rho = np.array([9.0, 12.0, 1e4])
    e = np.array([0.2, 3.0, 1e5])
    out = np.empty((3, 3))
    status = np.empty(3, np.uint8)
    evaluate(context, 3, *(array.ctypes.data for array in (rho, e, *out, status)))
    state = copper.state(rho=rho, energy=e)
    np.testing.assert_allclose(
        [*out, status], [state.pressure, state.temperature, state.sound_speed, state.status]
    )


def test_user_closure_flags_invalid_states():
    gas = Closure.from_function(lambda rho, e: (0.4 * rho * e, e / 7.18e-4, np.sqrt(0.56 * e)))
    *fields, status = gas([1.0, 0.0, -1.0, np.inf, 1.0], [1.0, 1.0, 1.0, 1.0, -1.0])
    assert status.tolist() == [0, *[Status.INVALID] * 4]
    assert fields[0][0] == 0.4
    assert np.isnan(fields)[:, 1:].all()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_user_closure_flags_states_after_exception():
    def evaluate_gas(rho, e):
        if e == 0:
            raise ValueError("e is zero")
        return rho / e, e, 1.0

    result = Closure.from_function(evaluate_gas)(1.0, [2.0, 0.0, 2.0])
    assert result.status.tolist() == [0, Status.INVALID, Status.INVALID]
    np.testing.assert_array_equal(result.pressure, [0.5, np.nan, np.nan])
