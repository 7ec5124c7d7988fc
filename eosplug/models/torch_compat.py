"""The private and experimental torch APIs that eosplug uses, with checks of their behaviour."""

import functools
from collections.abc import Callable
from typing import Any

import torch

_UNTAGGED_PURE_OPERATORS = (
    "detach",
    "lift_fresh_copy",
    "_unsafe_view",
    "mv",
    "dot",
    "searchsorted",
    "new_zeros",
    "new_ones",
)
_REQUIREMENT = "Install the version of torch that eosplug's constraints.txt gives."

try:
    from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
except ImportError as error:
    raise ImportError(
        f"torch {torch.__version__} lacks get_proxy_mode or make_fx in torch.fx.experimental.proxy_tensor. "
        f"{_REQUIREMENT}"
    ) from error


def is_tracing() -> bool:
    """Whether `make_fx` is recording a graph, in which no shape or branch may depend on the values."""
    return get_proxy_mode() is not None


def verify_tracing_detection() -> None:
    """Raise `RuntimeError` unless `is_tracing` is true inside a trace and false outside it.

    Call this before an export. It does not run on import, because the first trace is slow.
    """
    inside: list[bool] = []

    def record_mode(x: torch.Tensor) -> torch.Tensor:
        inside.append(is_tracing())
        return x + 1

    make_fx(record_mode)(torch.zeros(1))
    if inside != [True] or is_tracing():
        raise RuntimeError(
            f"get_proxy_mode of torch {torch.__version__} does not detect a make_fx trace: is_tracing() is "
            f"{inside} inside one and {is_tracing()} outside. {_REQUIREMENT}"
        )


@functools.cache
def _get_operator_tags(name: str) -> set[torch.Tag]:
    """The tags of all overloads of the ATen operator `name`. There are none for an unknown name."""
    packet = (
        getattr(torch.ops.aten, name, None) if name.strip("_").isidentifier() and name[-1] != "_" else None
    )
    overloads = packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else []
    return {tag for overload in overloads for tag in getattr(packet, overload).tags}


def is_pointwise(name: str) -> bool:
    return torch.Tag.pointwise in _get_operator_tags(name)


@functools.cache
def find_pure_operator(name: str) -> Callable[..., Any] | None:
    """Return the ATen operator `name` if it is a core or point-wise one, which only computes tensors."""
    tags = _get_operator_tags(name)
    is_pure = name in _UNTAGGED_PURE_OPERATORS or bool(tags & {torch.Tag.core, torch.Tag.pointwise})
    return (
        getattr(torch.ops.aten, name) if is_pure and torch.Tag.nondeterministic_seeded not in tags else None
    )
