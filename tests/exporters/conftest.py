import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import eosplug
from exporters import export


@pytest.fixture(scope="session")
def air():
    return eosplug.load("air")


@pytest.fixture(scope="session")
def ideal_gas():
    return eosplug.load("ideal-gas(gamma=1.4, cv=7.18e-4)")


@pytest.fixture(scope="session")
def copper():
    return eosplug.load("copper")


class NativeTable:
    """A handle of the native library, called through ctypes."""

    INPUTS = ("energy", "temperature", "pressure", "entropy")
    FIELDS = (
        *("energy", "pressure", "temperature", "sound_speed", "entropy", "cv", "gruneisen"),
        *("dp_drho_t", "de_drho_t", "dp_dt", "status"),
    )
    PROPERTIES = (
        *("rho_min", "rho_max", "temperature_min", "temperature_max"),
        *("energy_min", "energy_max", "pressure_min", "pressure_max"),
        *("reference_density", "cavitation_density", "atomic_number", "atomic_mass"),
    )

    def __init__(self, library, address):
        library.eosplug_error.restype = library.eosplug_phase_name.restype = ctypes.c_char_p
        if not address:
            raise eosplug.EosError(library.eosplug_error().decode())
        self.library = library
        self.handle = ctypes.c_void_p(address)
        library.eosplug_get_properties.restype = ctypes.POINTER(ctypes.c_double)
        values = library.eosplug_get_properties(self.handle)
        self.properties = SimpleNamespace(**dict(zip(self.PROPERTIES, values, strict=False)))
        count = ctypes.cast(values, ctypes.POINTER(ctypes.c_size_t))[len(self.PROPERTIES)]
        *names, end = (library.eosplug_phase_name(self.handle, ctypes.c_size_t(k)) for k in range(count + 1))
        assert end is None
        self.phase_names = [name.decode() for name in names]

    def call_function(self, name, *inputs, output_count, has_status=True):
        """Call `eosplug_{name}(table, n, *inputs, *outputs, status)`, and return its outputs."""
        inputs = [np.array(values, float).ravel() for values in np.broadcast_arrays(*inputs)]
        count = inputs[0].size
        outputs = [*np.full((output_count, count), 1e99), *np.full((int(has_status), count), 255, np.uint8)]
        arrays = [array.ctypes for array in (*inputs, *outputs)]
        getattr(self.library, f"eosplug_{name}")(self.handle, ctypes.c_size_t(count), *arrays)
        return outputs

    def evaluate_fields(self, rho, input_name, values, fields=FIELDS):
        rho, values = (np.array(array, float).ravel() for array in np.broadcast_arrays(rho, values))
        outputs = {name: np.full(rho.size, 255, np.uint8 if name == "status" else float) for name in fields}
        pointers = np.array([outputs[name].ctypes.data if name in fields else 0 for name in self.FIELDS])
        inputs = rho.ctypes, self.INPUTS.index(input_name), values.ctypes
        self.library.eosplug_eval_fields(self.handle, ctypes.c_size_t(rho.size), *inputs, pointers.ctypes)
        return SimpleNamespace(**outputs)

    def evaluate_fractions(self, rho, energy):
        fractions = np.full((len(self.phase_names), rho.size), 1e99)
        arrays = rho.ctypes, energy.ctypes, fractions.ctypes
        self.library.eosplug_eval_phase_fractions(self.handle, ctypes.c_size_t(rho.size), *arrays)
        return fractions

    def apply_modifier(self, name, *parameters):
        function = getattr(self.library, f"eosplug_{name}")
        function.restype = ctypes.c_void_p
        return NativeTable(self.library, function(self.handle, *map(ctypes.c_double, parameters)))

    def close(self):
        self.library.eosplug_close(self.handle)


@pytest.fixture(scope="session")
def native_directory(tmp_path_factory, copper):
    """The native library, and copper.eos in SESAME units."""
    directory = tmp_path_factory.mktemp("native_library")
    export(copper, "native", directory)
    return directory


@pytest.fixture(scope="session")
def open_native(native_directory, tmp_path_factory):
    """A function that opens a path, or a saved copy of an `Eos`, as a `NativeTable`."""
    library = ctypes.CDLL(str(native_directory / "libeosplug.so"))

    def open_table(source, function_name="eosplug_open"):
        path = source
        if isinstance(source, eosplug.Eos):
            source.save(path := tmp_path_factory.mktemp("table") / "table.eos")
        function = getattr(library, function_name)
        function.restype = ctypes.c_void_p
        return NativeTable(library, function(bytes(path)))

    return open_table
