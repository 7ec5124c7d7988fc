"""The private and experimental torch APIs that the ONNX tracer needs.

No other module of `exporters` uses them. Importing this one checks the behaviour that the tracer relies on,
and raises an EosError with the torch version if that has changed.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.models.torch_compat import verify_tracing_detection

Decompositions = Mapping[Any, Callable[..., Any]]  # by ATen operator overload


def _make_version_error(problem: str) -> EosError:
    return EosError(
        f"The ONNX export does not support torch {torch.__version__}: {problem}. "
        "Install the torch version in constraints.txt."
    )


try:
    from torch._decomp import core_aten_decompositions
    from torch.fx.experimental.proxy_tensor import make_fx
except ImportError as error:
    raise _make_version_error(str(error)) from error


def get_core_decompositions() -> Decompositions:
    """Return torch's decompositions of ATen operators into the core operator set."""
    decompositions = dict(core_aten_decompositions().items())
    if torch.ops.aten.silu.default not in decompositions:
        raise _make_version_error("core_aten_decompositions() has no entry for aten.silu.default")
    return decompositions


def trace_operators(
    function: Callable[..., Any], decompositions: Decompositions, examples: Sequence[Tensor]
) -> torch.fx.GraphModule:
    """Run `function(*examples)`, and return the graph of its ATen operators, including those of autograd."""
    verify_tracing_detection()
    return make_fx(function, decompositions)(*examples)


def get_operator_name(operator: Any) -> str:
    """Return the name of an ATen operator without its overload or in-place suffix: "add" for add_.Tensor."""
    return operator.__name__.partition(".")[0].rstrip("_")


def is_mutable(operator: Any) -> bool:
    """Whether an ATen operator writes to one of its arguments."""
    return operator._schema.is_mutable


def allocates_result(target: Any) -> bool:
    """Whether the `target` of a traced node is an ATen operator whose result is not a view."""
    return getattr(target, "is_view", True) is False


def _check_torch_apis() -> None:
    aten = torch.ops.aten
    checks: dict[str, Callable[[], bool]] = {
        "make_fx(f, decomposition_table)": lambda: (
            list(inspect.signature(make_fx).parameters)[:2] == ["f", "decomposition_table"]
        ),
        "OpOverload.__name__": lambda: get_operator_name(aten.add_.Tensor) == "add",
        "OpOverload._schema.is_mutable": lambda: (
            is_mutable(aten.add_.Tensor) and not is_mutable(aten.add.Tensor)
        ),
        "OpOverload.is_view": lambda: (
            allocates_result(aten.add.Tensor) and not allocates_result(aten.view.default)
        ),
    }
    for api, check in checks.items():
        try:
            is_supported = check()
        except AttributeError as error:
            raise _make_version_error(f"{api} is missing ({error})") from error
        if not is_supported:
            raise _make_version_error(f"{api} has changed")


_check_torch_apis()
