"""The simulator must be chosen before Numba loads, so those tests run in a subprocess."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda, types

from eosplug.table.cuda import lookup_arrays

COMPARISON_SCRIPT = """
import sys
import numpy as np, pytest
from numba import cuda
import eosplug
from eosplug import gpu

eos, random = eosplug.load(sys.argv[1]), np.random.default_rng(0)
rho, e = 10 ** random.uniform(-2, 2, (2, 20, 15))
rho[0, 0] = np.nan
expected = eos(rho, e)
assert len(np.unique(expected.status)) > 5
result = eos(cuda.to_device(rho), cuda.to_device(e))
np.testing.assert_allclose([values.copy_to_host() for values in result], expected, rtol=1e-10)

@cuda.jit
def compute_pressures(data, rho, e, out):
    i = cuda.grid(1)
    out[i] = gpu.lookup(data, rho[i], e[i]).pressure

out = cuda.device_array(15)
compute_pressures[1, 15](gpu.table(eos), cuda.to_device(rho[1]), cuda.to_device(e[1]), out)
np.testing.assert_allclose(out.copy_to_host(), expected.pressure[1], rtol=1e-10)

cases = (e, "not on the GPU"), (cuda.to_device(e.astype("f4")), "float64"), (out, "one shape")
for invalid_energy, message in cases:
    with pytest.raises(eosplug.EosError, match=message):
        eos(cuda.to_device(rho), invalid_energy)
"""
needs_gpu = pytest.mark.skipif(not cuda.is_available(), reason="needs a real GPU")


@pytest.mark.parametrize("simulated", ["1", pytest.param("0", marks=needs_gpu)])
def test_device_arrays_and_user_kernel_match_cpu(gas, tmp_path, simulated):
    gas.save(tmp_path / "gas.eos")
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": simulated}
    subprocess.run(
        [sys.executable, "-c", COMPARISON_SCRIPT, tmp_path / "gas.eos"], env=environment, check=True
    )


@needs_gpu
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_result_has_array_type_of_input(gas, name):
    library = pytest.importorskip(name)
    rho = np.geomspace(0.01, 100, 1000)
    device_rho = library.asarray(rho).cuda() if name == "torch" else library.asarray(rho)
    result = gas(device_rho, device_rho)
    assert type(result.pressure) is type(device_rho)
    np.testing.assert_allclose(result.pressure.tolist(), gas(rho, rho).pressure, rtol=1e-10)


def test_kernel_compiles_for_h100(monkeypatch):
    # Numba asks the driver for the target of each device function.
    monkeypatch.setattr(
        cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0))
    )
    signature = (*[types.float64[::1]] * 6, types.uint8[::1])
    ptx, _ = cuda.compile_ptx(lookup_arrays.py_func, signature, cc=(9, 0), device=False)
    assert ".target sm_90" in ptx
    assert "fma.rn.f64" in ptx
    assert ".extern .func" not in ptx
