"""A change in the private torch APIs raises an error that names the torch version."""

import re
import runpy

import pytest
import torch

from eosplug import EosError
from exporters.onnx import torch_compat

VERSION_PATTERN = re.escape(f"torch {torch.__version__}:")


@pytest.mark.parametrize(
    "name", ["torch._decomp.core_aten_decompositions", "torch.fx.experimental.proxy_tensor.make_fx"]
)
def test_import_rejects_missing_function(monkeypatch, name):
    monkeypatch.delattr(name)
    with pytest.raises(EosError, match=f"{VERSION_PATTERN}.*{name.rpartition('.')[2]}"):
        runpy.run_path(torch_compat.__file__)


@pytest.mark.parametrize(("attribute", "value"), [("is_view", None), ("_schema", None), ("__name__", "plus")])
def test_import_rejects_changed_operator_attribute(monkeypatch, attribute, value):
    for overload in (torch.ops.aten.add.Tensor, torch.ops.aten.add_.Tensor):
        monkeypatch.setattr(overload, attribute, value)
    with pytest.raises(EosError, match=f"{VERSION_PATTERN} OpOverload.{attribute}"):
        runpy.run_path(torch_compat.__file__)


def test_import_rejects_changed_make_fx_signature(monkeypatch):
    monkeypatch.setattr("torch.fx.experimental.proxy_tensor.make_fx", lambda f, tracing_mode: f)
    with pytest.raises(EosError, match=f"{VERSION_PATTERN} make_fx"):
        runpy.run_path(torch_compat.__file__)


def test_get_core_decompositions_rejects_empty_table(monkeypatch):
    monkeypatch.setattr(torch_compat, "core_aten_decompositions", dict)
    with pytest.raises(EosError, match=VERSION_PATTERN):
        torch_compat.get_core_decompositions()
