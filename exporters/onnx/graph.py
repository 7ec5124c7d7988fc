"""An ONNX graph under construction, with a dynamic batch axis and constants kept in float64."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

# The batch size while tracing. It is prime, so any multiple of it is a size that scales with the batch.
TRACE_BATCH_SIZE = 1009
_MIN_SHARED_BYTES = 4096
ONNX_TYPES = {
    torch.float64: onnx.TensorProto.DOUBLE,
    torch.float32: onnx.TensorProto.FLOAT,
    torch.int64: onnx.TensorProto.INT64,
    torch.int32: onnx.TensorProto.INT32,
    torch.uint8: onnx.TensorProto.UINT8,
    torch.bool: onnx.TensorProto.BOOL,
}


@dataclass(frozen=True)
class Value:
    """A tensor of the graph, with its value during tracing."""

    name: str
    example: Tensor


class Graph:
    """Deduplicated nodes in topological order. A subgraph shares names and constants with `outer`."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self.is_nested = outer is not None
        self.batch_tensor = ""  # any 1-D tensor with one element per state of the function being emitted
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[Any, onnx.TensorProto] = outer.constants if outer else {}
        self._counter: Any = outer._counter if outer else itertools.count()
        self._output_names: dict[Any, str] = {}

    def make_unique_name(self) -> str:
        return f"v{next(self._counter):x}"

    def add_node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Add a node unless an identical one exists, and return the name of its output."""
        key = (op_type, inputs, repr(attributes))
        if key not in self._output_names:
            self._output_names[key] = self.make_unique_name()
            self.nodes.append(helper.make_node(op_type, inputs, [self._output_names[key]], **attributes))
        return self._output_names[key]

    def add_control_node(self, op_type: str, inputs: list[str], count: int, **subgraphs: Any) -> list[str]:
        """Add a node that has `subgraphs`, and return the names of its `count` outputs."""
        outputs = [self.make_unique_name() for _ in range(count)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, **subgraphs))
        return outputs

    def add_constant(self, values: Any, dtype: torch.dtype = torch.int64) -> str:
        array = torch.as_tensor(values, dtype=dtype).detach().numpy()
        # A large array is stored once, in whichever shapes it is used.
        key = (array.dtype, array.shape if array.nbytes < _MIN_SHARED_BYTES else None, array.tobytes())
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(np.array(array), self.make_unique_name())
        stored = self.constants[key]
        if tuple(stored.dims) == array.shape:
            return stored.name
        return self.add_node("Reshape", stored.name, self.add_constant(array.shape))

    def resolve_name(self, value: Any, dtype: torch.dtype | None = None) -> str:
        """Return the name of a `Value`, a constant tensor or a number, converted to `dtype`."""
        if not isinstance(value, Value):
            return self.add_constant(value, dtype or value.dtype)
        if dtype in (None, value.example.dtype):
            return value.name
        return self.add_node("Cast", value.name, to=ONNX_TYPES[dtype])

    def add_sizes(self, sizes: Sequence[int]) -> str:
        """Add a vector of traced sizes or offsets, with multiples of the batch size made dynamic."""
        multiples = [size // TRACE_BATCH_SIZE if size % TRACE_BATCH_SIZE == 0 else 0 for size in sizes]
        if not any(multiples):
            return self.add_constant(list(sizes))
        fixed = [size - count * TRACE_BATCH_SIZE for size, count in zip(sizes, multiples, strict=True)]
        scaled = self.add_node("Mul", self.add_node("Shape", self.batch_tensor), self.add_constant(multiples))
        return self.add_node("Add", scaled, self.add_constant(fixed))

    def to_proto(
        self, name: str, inputs: list[onnx.ValueInfoProto], outputs: list[tuple[str, onnx.ValueInfoProto]]
    ) -> onnx.GraphProto:
        """Return the graph without unused nodes. `outputs` pairs tensor names with their declarations."""
        live_names = {internal for internal, _ in outputs}
        live_nodes = []
        for node in reversed(self.nodes):
            if live_names.intersection(node.output):
                live_nodes.append(node)
                live_names.update(list_input_names(node))
        output_nodes = [helper.make_node("Identity", [internal], [info.name]) for internal, info in outputs]
        constants = [] if self.is_nested else [c for c in self.constants.values() if c.name in live_names]
        return helper.make_graph(
            [*reversed(live_nodes), *output_nodes], name, inputs, [info for _, info in outputs], constants
        )


def declare_vector(
    name: str, dtype: torch.dtype = torch.float64, size: str | None = "batch"
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, ONNX_TYPES[dtype], [size])


def list_input_names(node: onnx.NodeProto) -> list[str]:
    """Return the names of the tensors that `node` reads, including those read in its subgraphs."""
    inner = (
        name for attribute in node.attribute for child in attribute.g.node for name in list_input_names(child)
    )
    return [*node.input, *inner]


def get_example(value: Any) -> Any:
    """Return the traced tensor of a `Value`, or any other `value` unchanged."""
    return value.example if isinstance(value, Value) else value
