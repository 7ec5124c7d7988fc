"""The checks of the experimental torch APIs."""

import pytest

from eosplug.models import torch_compat


def test_is_tracing_detects_trace():
    assert not torch_compat.is_tracing()
    torch_compat.verify_tracing_detection()


def test_verify_tracing_detection_rejects_undetected_trace(monkeypatch):
    monkeypatch.setattr(torch_compat, "get_proxy_mode", lambda: None)
    with pytest.raises(RuntimeError, match="does not detect"):
        torch_compat.verify_tracing_detection()
