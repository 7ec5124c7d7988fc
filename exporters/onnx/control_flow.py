"""Subsets of a batch, conditionals and loops: the parts of a graph that a fixed-shape trace cannot record.

All values are vectors. The example of a subset keeps the size of the traced batch.
"""

from collections.abc import Callable, Sequence

import onnx
import torch
from onnx import TensorProto, helper

from exporters.onnx.graph import TRACE_BATCH_SIZE, Graph, Value, declare_vector

type Emitter = Callable[[Graph], Sequence[Value]]


def emit_indices(graph: Graph, vector: Value) -> Value:
    """Return the index of each element of `vector`."""
    bounds = graph.add_constant(0), graph.add_node("Size", vector.name), graph.add_constant(1)
    return Value(graph.add_node("Range", *bounds), torch.arange(TRACE_BATCH_SIZE))


def emit_compress(graph: Graph, vector: Value, mask: Value) -> Value:
    return Value(graph.add_node("Compress", vector.name, mask.name, axis=0), vector.example)


def emit_gather(graph: Graph, vectors: Sequence[Value], indices: Value) -> list[Value]:
    return [Value(graph.add_node("GatherElements", x.name, indices.name), x.example) for x in vectors]


def emit_scatter(
    graph: Graph, vectors: Sequence[Value], indices: Value, updates: Sequence[Value]
) -> list[Value]:
    return [
        Value(graph.add_node("ScatterElements", x.name, indices.name, update.name), update.example)
        for x, update in zip(vectors, updates, strict=True)
    ]


def emit_concatenation(graph: Graph, vectors: Sequence[Value]) -> Value:
    return Value(graph.add_node("Concat", *(x.name for x in vectors), axis=0), vectors[0].example)


def emit_split(graph: Graph, vector: Value, head: Value) -> tuple[Value, Value]:
    """Split `vector` after as many elements as `head` has."""
    bounds = graph.add_constant([0]), graph.add_node("Shape", head.name), graph.add_constant([2**62])
    first, second = (graph.add_node("Slice", vector.name, *bounds[k : k + 2]) for k in range(2))
    return Value(first, vector.example), Value(second, vector.example)


def emit_for_subset(graph: Graph, indices: Value, emit_results: Emitter) -> list[Value]:
    """Emit vectors of the size of `indices`. Inside a loop, an `If` skips their nodes when that is zero.

    The later iterations of a loop have few states, so most of their subsets are empty. A graph without loops
    stays free of control flow.
    """
    if not graph.is_nested:
        return list(emit_results(graph))
    then_branch = Graph(graph)
    results = emit_results(then_branch)
    empty = [Value(graph.add_constant([], x.example.dtype), x.example) for x in results]
    names = graph.add_control_node(
        "If",
        [_emit_nonempty_test(graph, indices)],
        len(results),
        then_branch=then_branch.to_proto("nonempty", [], _declare_outputs(graph, results)),
        else_branch=Graph(graph).to_proto("empty", [], _declare_outputs(graph, empty)),
    )
    return [Value(name, x.example) for name, x in zip(names, results, strict=True)]


def emit_loop(
    graph: Graph,
    name: str,
    max_iterations: int,
    initial: Sequence[Value],
    emit_iteration: Callable[..., Sequence[Value]],
) -> list[Value]:
    """Repeat `values = emit_iteration(body, *values)` until the first value is empty, and return `values`."""
    body = Graph(graph)
    inputs = [Value(graph.make_unique_name(), x.example) for x in initial]
    outputs = emit_iteration(body, *inputs)
    iteration, condition, next_condition = (
        helper.make_tensor_value_info(graph.make_unique_name(), element_type, [])
        for element_type in (TensorProto.INT64, TensorProto.BOOL, TensorProto.BOOL)
    )
    proto = body.to_proto(
        name,
        [iteration, condition, *(declare_vector(x.name, x.example.dtype, None) for x in inputs)],
        [(_emit_nonempty_test(body, outputs[0]), next_condition), *_declare_outputs(graph, outputs)],
    )
    arguments = [graph.add_constant(max_iterations), _emit_nonempty_test(graph, initial[0])]
    names = graph.add_control_node("Loop", arguments + [x.name for x in initial], len(initial), body=proto)
    return [Value(name, x.example) for name, x in zip(names, initial, strict=True)]


def _emit_nonempty_test(graph: Graph, vector: Value) -> str:
    return graph.add_node("Cast", graph.add_node("Size", vector.name), to=TensorProto.BOOL)


def _declare_outputs(graph: Graph, values: Sequence[Value]) -> list[tuple[str, onnx.ValueInfoProto]]:
    return [(x.name, declare_vector(graph.make_unique_name(), x.example.dtype, None)) for x in values]
