"""An exported ONNX graph as a closure. It needs ONNX Runtime and no torch."""

import copy
import ctypes
import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eosplug.core.atomic_write import PathLike
from eosplug.core.closure import Closure, make_masked_callback
from eosplug.core.errors import EosError
from eosplug.core.material import RANGE_SEARCH_FACTOR
from eosplug.core.metadata import Metadata
from eosplug.core.roots import find_bracketed_roots
from eosplug.core.state import Array, LookupResult, State, Status, flatten_inputs
from eosplug.core.units import convert, get_unit_system

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it on import
import onnxruntime

JSON_KEYS = ("rho_range", "cavitation_density", "constants", "temperature_range")  # the others are plain text
VERSION_KEY = "eosplug_format"
VERSION = "1"
MODEL_KEY = "eosplug_model"  # optional: a model file in base 64
_BLOCK_SIZE = 4096  # states per run, so that the graph's temporaries stay in cache
_RELATIVE_STEP = 1e-6  # of a finite difference, relative to T or to c^2
_DOUBLE_POINTER = ctypes.POINTER(ctypes.c_double)
_CALLBACK_TYPE = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_int64, *[_DOUBLE_POINTER] * 5, ctypes.POINTER(ctypes.c_uint8)
)


type Session = onnxruntime.InferenceSession


def create_session(graph: bytes) -> Session:
    """Return a single-threaded session: the operators are too small to gain from threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxClosure(Closure):
    """A graph from `eosplug export --format onnx`. One that takes temperature is inverted here."""

    def __init__(self, path: PathLike) -> None:
        try:
            self._load_graph(path)
            self.run_graph(np.ones(1), np.ones(1))  # some corruption is detected only at run time
        except EosError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise EosError(
                f"Cannot load {path} as an ONNX graph. It may be truncated or corrupt: {error}"
            ) from error

    def _load_graph(self, path: PathLike) -> None:
        self.session = create_session(Path(path).read_bytes())
        metadata = self.session.get_modelmeta().custom_metadata_map
        if metadata.get(VERSION_KEY) != VERSION:
            raise EosError(
                f"{path} does not give its units and range. Write it with eosplug export --format onnx."
            )
        values = {key: json.loads(metadata[key]) for key in JSON_KEYS}
        self._set_metadata(Metadata.from_json(metadata | values))
        self.graph_metadata = self.metadata  # in the units of the graph, whatever those of the closure
        self.model_file = metadata.get(MODEL_KEY)
        self.thermal_variable = self.session.get_inputs()[1].name
        self._output_names = [output.name for output in self.session.get_outputs()]

    def in_units(self, units: str) -> Closure:
        system = get_unit_system(units)
        converted = copy.copy(self)
        vars(converted).pop("_c_function", None)
        converted._set_metadata(self.metadata.convert_units(system))
        return converted

    def __call__(self, rho: ArrayLike, e: ArrayLike) -> LookupResult:
        """An energy below the graph's minimum gives its coldest state, with `Status.COLD`."""
        shape, (density, energy) = flatten_inputs(rho=rho, e=e)
        fields = self.run_graph(
            density, energy if self.thermal_variable == "energy" else self._solve_temperature(density, energy)
        )
        return LookupResult(*(fields[name].reshape(shape)[()] for name in LookupResult._fields))

    @property
    def callback(self) -> tuple[int, int]:
        return make_masked_callback(ctypes.cast(self._c_function, ctypes.c_void_p).value or 0)

    @cached_property
    def _c_function(self) -> Any:
        def evaluate_batch(_: int, count: int, *pointers: Any) -> None:
            if count == 0:
                return
            rho, e, *results = (np.ctypeslib.as_array(pointer, (count,)) for pointer in pointers)
            results[-1][:] = Status.INVALID  # the result if this raises, since C cannot catch it
            for result, values in zip(results, self(rho, e), strict=True):
                result[:] = values

        return _CALLBACK_TYPE(evaluate_batch)

    def _evaluate_native_pair(self, rho: Array, thermal: Array, /) -> State:
        """Compute cv and the Gruneisen ratio by finite differences, since the graph lacks them."""
        base = self.run_graph(rho, thermal)
        step_scale = (
            thermal if self.thermal_variable == "temperature" else base["sound_speed"] ** 2 + np.abs(thermal)
        )
        perturbed = self.run_graph(rho, thermal + _RELATIVE_STEP * step_scale)
        energy_change, temperature_change, pressure_change = (
            perturbed[name] - base[name] for name in ("energy", "temperature", "pressure")
        )
        with np.errstate(all="ignore"):
            derivatives = {
                "cv": energy_change / temperature_change,
                "gruneisen": pressure_change / (rho * energy_change),
            }
        return State(**base, **derivatives, phase=np.zeros(rho.size, np.uint8))

    def _solve_temperature(self, rho: Array, energy: Array) -> Array:
        def compute_residual(log_t: Array, rho: Array, energy: Array) -> Array:
            return self.run_graph(rho, np.exp(log_t))["energy"] - energy

        low, high = np.log(self.temperature_range)
        log_t, converged = find_bracketed_roots(
            compute_residual, low, high, (rho, energy), max_expansion=np.log(RANGE_SEARCH_FACTOR)
        )
        log_t += np.where(converged, 0.0, np.sign(log_t - (low + high) / 2) * np.log(RANGE_SEARCH_FACTOR))
        return np.where(np.isfinite(energy), np.exp(log_t), np.nan)

    def run_graph(self, rho: Array, thermal: Array) -> dict[str, Any]:
        """Return the inputs, the graph's outputs and the status, in this closure's units."""
        fields = {"rho": rho, self.thermal_variable: thermal}
        scale = {
            name: convert(1.0, name, self.graph_metadata.units, self.units)
            for name in (*fields, *self._output_names)
        }
        blocks = [
            self.session.run(
                None,
                {name: values[start : start + _BLOCK_SIZE] / scale[name] for name, values in fields.items()},
            )
            for start in range(0, max(rho.size, 1), _BLOCK_SIZE)
        ]
        fields |= {
            name: np.concatenate(chunks) * scale[name]
            for name, *chunks in zip(self._output_names, *blocks, strict=True)
        }
        status = self._compute_range_status(rho, fields["temperature"])
        return fields | {
            "status": np.where(np.isfinite(fields["pressure"]), status, np.uint8(Status.INVALID))
        }
