"""The model that a graph carries in its metadata, from which it can be tabulated with its phases."""

import base64
import operator
from typing import Any

import torch
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.core.protocols import Storable
from eosplug.models import Branch, Model, Multiphase, storage
from eosplug.models.torch_compat import find_pure_operator
from eosplug.models.traced_branch import GET_ITEM, TracedBranch
from exporters.onnx.graph import TRACE_BATCH_SIZE
from exporters.onnx.torch_compat import get_core_decompositions, get_operator_name
from exporters.onnx.trace import trace_function

_OMITTED_ARGUMENTS = ("report", "bare")  # of a fit's result, which its free energy does not need
_DEFAULT_KEYWORDS = ("device", "layout", "memory_format", "pin_memory")


def encode_model(model: Model, rho: Tensor, temperature: Tensor) -> str | None:
    """Return a model file of `model` in base 64, or None if it has none.

    Branches that are Python code, or instances of a user's class, are traced at (`rho`, `temperature`).
    """
    try:
        try:
            content = storage.serialize_model(_omit_fit_results(model), allows_user_types=False)
        except EosError:
            if not isinstance(model, Multiphase):
                raise
            branches = {name: _record_branch(b, rho, temperature) for name, b in model.branches.items()}
            content = storage.serialize_model(model.with_branches(branches))
    except EosError:
        return None
    return base64.b64encode(content).decode()


def _omit_fit_results(model: Model) -> Model:
    arguments = model.arguments() if isinstance(model, Storable) else {}
    omitted = {key: None for key in _OMITTED_ARGUMENTS if key in arguments}
    return type(model)(**arguments | omitted) if omitted else model


def _record_branch(branch: Branch, rho: Tensor, temperature: Tensor) -> Branch:
    decompositions = {
        op: decomposition
        for op, decomposition in get_core_decompositions().items()
        if find_pure_operator(get_operator_name(op)) is None
    }
    traced = trace_function(lambda *x: [branch(*x).clone()], [rho, temperature], decompositions)
    values: dict[torch.fx.Node, Any] = {}
    steps: list[Any] = []

    def encode_argument(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [encode_argument(item) for item in argument]
        if isinstance(argument, torch.fx.Node):
            return values[argument]
        return str(argument) if isinstance(argument, torch.dtype) else argument

    for node in traced.graph.nodes:
        if node.op == "placeholder":
            values[node] = (len(values),)
        elif node.op == "get_attr":
            values[node] = operator.attrgetter(node.target)(traced).detach()
        elif node.op == "call_function":
            name = GET_ITEM if node.target is operator.getitem else get_operator_name(node.target)
            keywords = {k: encode_argument(v) for k, v in node.kwargs.items() if k not in _DEFAULT_KEYWORDS}
            values[node] = (2 + len(steps),)
            steps.append((name, encode_argument(node.args), keywords))
    return TracedBranch(steps, TRACE_BATCH_SIZE)
