"""A branch as a list of torch operators, so that a file can hold a user's function without its code."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.models.storage import register_type
from eosplug.models.torch_compat import find_pure_operator, is_pointwise

GET_ITEM = "getitem"  # selects one of the results of an operator
DTYPES = {
    str(dtype): dtype
    for dtype in (torch.float64, torch.float32, torch.int64, torch.int32, torch.uint8, torch.bool)
}


@register_type("traced-branch")
@dataclass(frozen=True)
class TracedBranch:
    """A(rho, T) as the last value of a list that starts with rho and T, as flat tensors.

    Attributes:
        steps: For each further value, the name of an ATen operator, its arguments and its keyword arguments.
            An argument `(k,)` is value k, and a string may be a key of `DTYPES`.
        batch_size: The number of states in the trace. A multiple of it is a size that scales with the batch.

    Raises:
        EosError: If an operator is not a pure tensor operator.
    """

    steps: list[tuple[str, list[Any], dict[str, Any]]]
    batch_size: int

    def __post_init__(self) -> None:
        for name, *_ in self.steps:
            if name != GET_ITEM and find_pure_operator(name) is None:
                raise EosError(f"{name!r} is not a pure tensor operator.")

    def __call__(self, rho: Tensor, temperature: Tensor) -> Tensor:
        rho, temperature = torch.broadcast_tensors(rho, temperature)
        values = [rho.flatten().contiguous(), temperature.flatten().contiguous()]

        def resolve_argument(argument: Any, has_sizes: bool) -> Any:
            match argument:
                case tuple([index]):
                    return values[index]
                case list():
                    return [resolve_argument(item, has_sizes) for item in argument]
                case str():
                    return DTYPES.get(argument, argument)
                case int() if has_sizes and argument and argument % self.batch_size == 0:
                    return argument // self.batch_size * rho.numel()
            return argument

        for name, arguments, keywords in self.steps:
            function: Any = operator.getitem if name == GET_ITEM else find_pure_operator(name)
            has_sizes = not is_pointwise(name)
            options = {key: resolve_argument(value, has_sizes) for key, value in keywords.items()}
            values.append(function(*resolve_argument(arguments, has_sizes), **options))
        return values[-1].reshape(rho.shape)
