"""Translation of core ATen operators to the standard ONNX operators that ONNX Runtime has in float64.

Each rule takes the graph, the operator's traced result, and the operator's arguments. It returns the name of
each output tensor.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from exporters.onnx.graph import Graph, Value, get_example

RULES: dict[str, Callable[..., Any]] = {}
_POINTWISE = (
    *("Abs", "Ceil", "Cos", "Exp", "Floor", "Log", "Mul", "Neg"),
    *("Reciprocal", "Round", "Sign", "Sin", "Sqrt", "Tanh"),
)
_RENAMED_POINTWISE = {"maximum": "Max", "minimum": "Min"} | {
    f"{style}_{op_type.lower()}": op_type
    for style in ("logical", "bitwise")
    for op_type in ("And", "Or", "Not", "Xor")
}
_COMPARISONS = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
_REDUCTIONS = {"sum": "Sum", "mean": "Mean", "amax": "Max", "amin": "Min", "prod": "Prod"}


def register_rule(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register_function(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register_function


def _emit_pointwise(op_type: str, graph: Graph, result: Tensor, *inputs: Any) -> str:
    op_type = (
        {"Mul": "And", "Max": "Or", "Min": "And"}.get(op_type, op_type)
        if result.dtype is torch.bool
        else op_type
    )
    if op_type in ("Mul", "Div") and _is_nearly_one(inputs[1]):
        # ONNX Runtime deletes a factor that is 1 in single precision. Halving and doubling are exact.
        halved = _emit_pointwise(op_type, graph, result, inputs[0], inputs[1] / 2)
        return graph.add_node(op_type, halved, graph.add_constant(2, result.dtype))
    if op_type == "Mul" and _is_nearly_one(inputs[0]):
        return _emit_pointwise(op_type, graph, result, *reversed(inputs))
    return graph.add_node(op_type, *(graph.resolve_name(x, result.dtype) for x in inputs))


def _is_nearly_one(x: Any) -> bool:
    return not isinstance(x, Value) and torch.as_tensor(x).numel() == 1 and 0 < abs(float(x) - 1) < 1e-6


def _emit_comparison(op_type: str, graph: Graph, _: Tensor, a: Any, b: Any) -> str:
    dtype = torch.result_type(get_example(a), get_example(b))
    return graph.add_node(op_type, graph.resolve_name(a, dtype), graph.resolve_name(b, dtype))


def _emit_reduction(
    op_type: str, graph: Graph, result: Tensor, x: Value, dim: Any = (), keepdim: bool = False, **_: Any
) -> str:
    axes = [dim] if isinstance(dim, int) else list(dim or range(x.example.dim()))
    nonnegative_axes = graph.add_constant([axis % x.example.dim() for axis in axes])
    return graph.add_node(
        f"Reduce{op_type}", graph.resolve_name(x, result.dtype), nonnegative_axes, keepdims=int(keepdim)
    )


RULES |= {op_type.lower(): functools.partial(_emit_pointwise, op_type) for op_type in _POINTWISE}
RULES |= {name: functools.partial(_emit_pointwise, op_type) for name, op_type in _RENAMED_POINTWISE.items()}
RULES |= {name: functools.partial(_emit_comparison, op_type) for name, op_type in _COMPARISONS.items()}
RULES |= {name: functools.partial(_emit_reduction, op_type) for name, op_type in _REDUCTIONS.items()}
RULES["ne"] = lambda graph, *rest: graph.add_node("Not", RULES["eq"](graph, *rest))
RULES["isnan"] = lambda graph, result, x: RULES["ne"](graph, result, x, x)
RULES["isinf"] = lambda graph, result, x: graph.add_node(
    "Equal", graph.add_node("Abs", x.name), graph.add_constant(torch.inf, x.example.dtype)
)
RULES["relu"] = lambda graph, result, x: _emit_pointwise("Max", graph, result, x, 0)
RULES["rsqrt"] = lambda graph, result, x: graph.add_node("Reciprocal", graph.add_node("Sqrt", x.name))


@register_rule("alias", "clone", "detach", "lift_fresh_copy", "_to_copy")
def _emit_identity(graph: Graph, result: Tensor, x: Value, **_: Any) -> str:
    return graph.resolve_name(x, result.dtype)


def _emit_add_or_subtract(
    op_type: str, graph: Graph, result: Tensor, a: Any, b: Any, alpha: float = 1
) -> str:
    second = (
        graph.resolve_name(b, result.dtype) if alpha == 1 else _emit_pointwise("Mul", graph, result, b, alpha)
    )
    return graph.add_node(op_type, graph.resolve_name(a, result.dtype), second)


RULES |= {op_type.lower(): functools.partial(_emit_add_or_subtract, op_type) for op_type in ("Add", "Sub")}


@register_rule("div")
def _emit_division(graph: Graph, result: Tensor, a: Any, b: Any, rounding_mode: str | None = None) -> str:
    if rounding_mode is not None:
        raise NotImplementedError("rounded division")
    return _emit_pointwise("Div", graph, result, a, b)


@register_rule("pow")
def _emit_power(graph: Graph, result: Tensor, x: Any, exponent: Any) -> str:
    if isinstance(exponent, int | float) and exponent in (1, 2, 3, 4):
        return functools.reduce(
            functools.partial(graph.add_node, "Mul"), [graph.resolve_name(x, result.dtype)] * int(exponent)
        )
    return _emit_pointwise("Pow", graph, result, x, exponent)


@register_rule("sigmoid")
def _emit_sigmoid(graph: Graph, result: Tensor, x: Value) -> str:
    return graph.add_node(
        "Reciprocal",
        graph.add_node(
            "Add", graph.add_node("Exp", graph.add_node("Neg", x.name)), graph.add_constant(1, result.dtype)
        ),
    )


@register_rule("clamp")
def _emit_clamp(graph: Graph, result: Tensor, x: Value, min: Any = None, max: Any = None) -> str:
    name = graph.resolve_name(x, result.dtype)
    for op_type, bound in (("Max", min), ("Min", max)):
        name = (
            name if bound is None else graph.add_node(op_type, name, graph.resolve_name(bound, result.dtype))
        )
    return name


@register_rule("where")
def _emit_where(graph: Graph, result: Tensor, condition: Any, a: Any, b: Any) -> str:
    test = graph.resolve_name(condition)
    first = graph.resolve_name(a, result.dtype)
    second = graph.resolve_name(b, result.dtype)
    if result.dtype is torch.bool:
        return graph.add_node(
            "Or",
            graph.add_node("And", test, first),
            graph.add_node("And", graph.add_node("Not", test), second),
        )
    return graph.add_node("Where", test, first, second)


RULES["masked_fill"] = lambda graph, result, x, mask, value: _emit_where(graph, result, mask, value, x)


def _emit_extremum(
    op_type: str, graph: Graph, result: Any, x: Value, dim: int, keepdim: bool = False
) -> tuple[str, str]:
    return _emit_reduction(op_type, graph, result[0], x, dim, keepdim), graph.add_node(
        f"Arg{op_type}", x.name, axis=dim, keepdims=int(keepdim)
    )


RULES |= {op_type.lower(): functools.partial(_emit_extremum, op_type) for op_type in ("Max", "Min")}


@register_rule("mm")
def _emit_matrix_product(graph: Graph, result: Tensor, a: Any, b: Any) -> str:
    # Not MatMul: ONNX Runtime folds a neighbouring scale into that as a float32 attribute.
    return _emit_pointwise("Gemm", graph, result, a, b)


@register_rule("view", "unsqueeze", "squeeze", "_unsafe_view")
def _emit_reshape(graph: Graph, result: Tensor, x: Value, *_: Any) -> str:
    return (
        x.name
        if x.example.shape == result.shape
        else graph.add_node("Reshape", x.name, graph.add_sizes(result.shape), allowzero=1)
    )


@register_rule("expand")
def _emit_expand(graph: Graph, result: Tensor, x: Any, *_: Any, **__: Any) -> str:
    if isinstance(x, Value) and x.example.shape == result.shape:
        return graph.resolve_name(x, result.dtype)
    return graph.add_node("Expand", graph.resolve_name(x, result.dtype), graph.add_sizes(result.shape))


RULES |= dict.fromkeys(
    ("full", "full_like", "copy"),
    lambda graph, result, _, value, *__, **___: _emit_expand(graph, result, value),
)
RULES |= dict.fromkeys(
    ("empty", "empty_strided", "empty_permuted", "new_empty_strided"),
    lambda graph, result, *_, **__: _emit_expand(graph, result, 0),
)


@register_rule("permute")
def _emit_permute(graph: Graph, result: Tensor, x: Value, dims: list[int]) -> str:
    return (
        graph.add_node("Transpose", x.name, perm=[dim % result.dim() for dim in dims])
        if len(dims) > 1
        else x.name
    )


@register_rule("cat")
def _emit_concatenation(graph: Graph, result: Tensor, tensors: list[Any], dim: int = 0) -> str:
    return graph.add_node(
        "Concat",
        *(graph.resolve_name(tensor, result.dtype) for tensor in tensors if get_example(tensor).numel()),
        axis=dim,
    )


@register_rule("select")
def _emit_select(graph: Graph, _: Tensor, x: Value, dim: int, index: int) -> str:
    return graph.add_node("Gather", x.name, graph.add_constant(index), axis=dim)


@register_rule("slice")
def _emit_slice(
    graph: Graph, result: Tensor, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> str:
    first, last, _ = slice(start, end).indices(get_example(x).shape[dim])
    return graph.add_node(
        "Slice",
        graph.resolve_name(x),
        graph.add_sizes([first]),
        graph.add_sizes([last]),
        graph.add_constant([dim]),
        graph.add_constant([step]),
    )


@register_rule("slice_scatter")
def _emit_slice_scatter(
    graph: Graph,
    result: Tensor,
    x: Any,
    source: Any,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: int = 1,
) -> str:
    if step != 1:
        raise NotImplementedError("writing to a strided slice")
    first, last, _ = slice(start, end).indices(result.shape[dim])
    before = [_emit_slice(graph, result, x, dim, 0, first)] if first > 0 else []
    after = [_emit_slice(graph, result, x, dim, last)] if last < result.shape[dim] else []
    return graph.add_node("Concat", *before, graph.resolve_name(source, result.dtype), *after, axis=dim)


@register_rule("select_scatter")
def _emit_select_scatter(graph: Graph, result: Tensor, x: Any, source: Any, dim: int, index: int) -> str:
    unsqueezed = Value(
        graph.add_node("Unsqueeze", graph.resolve_name(source, result.dtype), graph.add_constant([dim])),
        result,
    )
    index %= result.shape[dim]
    return _emit_slice_scatter(graph, result, x, unsqueezed, dim, index, index + 1)


@register_rule("split_with_sizes")
def _emit_split(graph: Graph, result: Any, x: Value, sizes: list[int], dim: int = 0) -> list[str]:
    return [
        _emit_slice(graph, chunk, x, dim, sum(sizes[:i]), sum(sizes[: i + 1]))
        for i, chunk in enumerate(result)
    ]


@register_rule("index_select")
def _emit_index_select(graph: Graph, _: Tensor, x: Any, dim: int, index: Any) -> str:
    # On vectors the two operators agree, and GatherElements is six times as fast.
    op_type = "GatherElements" if get_example(x).dim() == get_example(index).dim() == 1 else "Gather"
    return graph.add_node(op_type, graph.resolve_name(x), graph.resolve_name(index), axis=dim)


RULES["gather"] = lambda graph, _, x, dim, index, **__: graph.add_node(
    "GatherElements", graph.resolve_name(x), graph.resolve_name(index), axis=dim
)


@register_rule("scatter", "scatter_add")
def _emit_scatter(graph: Graph, result: Tensor, x: Any, dim: int, index: Any, source: Any) -> str:
    """Only a scatter into zeros, as in autograd, where assignment and addition are equivalent."""
    if get_example(x).any():
        raise NotImplementedError("scatter")
    return graph.add_node(
        "ScatterElements",
        graph.resolve_name(x),
        graph.resolve_name(index),
        graph.resolve_name(source),
        axis=dim,
        reduction="add",
    )


@register_rule("index")
def _emit_index(graph: Graph, result: Tensor, x: Any, indices: list[Any]) -> str:
    indexed_axes = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(indexed_axes) != 1 or get_example(indexed_axes[0][1]).dtype is torch.bool:
        raise NotImplementedError("indexing by a mask or by several tensors")
    return _emit_index_select(graph, result, x, *indexed_axes[0])
