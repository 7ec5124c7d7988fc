"""Record a torch function, autograd included, and replay it into an ONNX graph.

Torch's own exporter needs symbolic shapes, which are slow to trace through second derivatives,
and it rounds some constants to float32.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate, map_arg

from eosplug.core.errors import EosError
from exporters.onnx.graph import TRACE_BATCH_SIZE, Graph, Value, get_example
from exporters.onnx.operators import RULES
from exporters.onnx.torch_compat import (
    Decompositions,
    allocates_result,
    get_core_decompositions,
    get_operator_name,
    is_mutable,
    trace_operators,
)

aten = torch.ops.aten


def _decompose_log1p(x: Tensor) -> Tensor:
    """Kahan's formula, which is accurate near zero."""
    u = 1 + x
    return torch.where(u == 1, x, u.log() * (x / (u - 1)))


def _decompose_expm1(x: Tensor) -> Tensor:
    u = x.exp()
    return torch.where(u == 1, x, torch.where(x.abs() > 1, u - 1, (u - 1) * x / u.log()))


def _decompose_searchsorted(edges: Tensor, x: Tensor, *, right: bool = False, **_: Any) -> Tensor:
    """Two-level linear search: over every `stride`-th edge, then within one row of `stride` edges."""
    stride = math.isqrt(len(edges)) + 1
    rows = torch.cat([edges, edges.new_full((stride - len(edges) % stride,), math.inf)]).reshape(-1, stride)
    compare = torch.ge if right else torch.gt
    flat = x.reshape(-1, 1)
    row = (
        compare(flat, rows[:-1, -1]).sum(1)
        if len(rows) > 1
        else torch.zeros_like(flat[:, 0], dtype=torch.int64)
    )
    return (
        (row * stride + compare(flat, rows.index_select(0, row)).sum(1))
        .clamp(max=len(edges))
        .reshape(x.shape)
    )


# Decompositions of the operators that ONNX lacks, or that ONNX Runtime lacks in float64.
_DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.log1p.default: _decompose_log1p,
    aten.expm1.default: _decompose_expm1,
    aten.log2.default: lambda x: x.log() / math.log(2),
    aten.log10.default: lambda x: x.log() / math.log(10),
    aten.cosh.default: lambda x: (x.exp() + (-x).exp()) / 2,
    aten.sinh.default: lambda x: (_decompose_expm1(x) - _decompose_expm1(-x)) / 2,
    aten.asinh.default: lambda x: x.sign() * _decompose_log1p(x.abs() + x * x / (1 + (1 + x * x).sqrt())),
    aten.atanh.default: lambda x: (_decompose_log1p(x) - _decompose_log1p(-x)) / 2,
    aten.searchsorted.Tensor: _decompose_searchsorted,
    aten.addmm.default: lambda c, a, b, beta=1, alpha=1: beta * c + alpha * (a @ b),
    aten.bmm.default: lambda a, b: (a[..., None] * b[:, None]).sum(2),
    aten.diagonal.default: lambda x, offset=0, dim1=0, dim2=1: _decompose_diagonal(x, offset, dim1, dim2),
}


def _decompose_diagonal(x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    square = x.movedim((dim1, dim2), (-2, -1))
    rows = range(max(-offset, 0), min(square.shape[-2], square.shape[-1] - offset))
    return torch.stack([square[..., i, i + offset] for i in rows], dim=-1)


def emit_function(
    graph: Graph, function: Callable[..., Sequence[Tensor]], inputs: Sequence[Value]
) -> list[Value]:
    """Add `function(*inputs)` to `graph`, and return its results. The first input sets the batch size."""
    traced = trace_function(function, [value.example for value in inputs], _get_decompositions())
    graph.batch_tensor = inputs[0].name
    values: dict[torch.fx.Node, Any] = {}
    remaining_inputs = iter(inputs)
    for node in traced.graph.nodes:
        args, kwargs = (map_arg(arguments, values.__getitem__) for arguments in (node.args, node.kwargs))
        if node.op == "placeholder":
            values[node] = next(remaining_inputs)
        elif node.op == "get_attr":
            values[node] = getattr(traced, node.target).detach()
        elif node.op == "output":
            return [Value(graph.resolve_name(result), get_example(result)) for result in args[0]]
        elif node.target is operator.getitem:
            values[node] = args[0][args[1]]
        else:
            values[node] = _translate_operator(graph, node.target, args, kwargs)
    raise AssertionError("the trace has no output node")


@functools.cache
def _get_decompositions() -> Decompositions:
    return {
        op: decomposition
        for op, decomposition in get_core_decompositions().items()
        if get_operator_name(op) not in RULES
    } | _DECOMPOSITIONS


def trace_function(
    function: Callable[..., Sequence[Tensor]], examples: list[Tensor], decompositions: Decompositions
) -> torch.fx.GraphModule:
    """Return the operators of `function(*examples)`. The only in-place ones write to temporaries."""
    examples = [x.clone() for x in examples]  # the trace would merge two inputs that are one tensor
    try:
        traced = trace_operators(lambda *x: list(function(*x)), decompositions, examples)
        if any(map(_writes_shared_memory, traced.graph.nodes)):
            traced = trace_operators(torch.func.functionalize(traced), decompositions, examples)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].partition(" - ")[0]
        raise EosError(
            "Cannot trace the free energy for ONNX. Use only torch operators, with torch.where in place of "
            f"branches on values: {cause}"
        ) from error
    traced.graph.eliminate_dead_code()
    return traced


def _writes_shared_memory(node: torch.fx.Node) -> bool:
    """Whether `node` needs functionalization, a slow second trace. A write to a temporary does not."""
    if node.op != "call_function" or node.target is operator.getitem or not is_mutable(node.target):
        return False
    destination: Any = node.args[0]
    is_temporary = len(destination.users) == 1 and allocates_result(destination.target)
    return not (is_temporary and get_operator_name(node.target) in RULES)


def _translate_operator(graph: Graph, target: Any, args: Any, kwargs: Any) -> Any:
    """Return one operator's result: a `Value`, or a plain tensor if it does not depend on the inputs."""
    dynamic = False

    def unwrap_value(item: Any) -> Any:
        nonlocal dynamic
        dynamic |= isinstance(item, Value)
        return get_example(item)

    with torch.no_grad():
        if is_mutable(target):
            target = getattr(aten, get_operator_name(target))
        result = target(*map_aggregate(args, unwrap_value), **map_aggregate(kwargs, unwrap_value))
    outputs = result if isinstance(result, tuple | list) else [result]
    if not (
        dynamic or any(size and size % TRACE_BATCH_SIZE == 0 for output in outputs for size in output.shape)
    ):
        return result
    try:
        if get_operator_name(target) not in RULES:
            raise NotImplementedError(get_operator_name(target))
        names = RULES[get_operator_name(target)](graph, result, *args, **kwargs)
    except NotImplementedError as error:
        raise EosError(f"The free energy uses {error}, which has no float64 translation to ONNX.") from None
    return Value(names, result) if isinstance(result, Tensor) else list(map(Value, names, result))
