"""`hydro.scheme.backend` for a GPU, where one CUDA thread block sweeps each tile."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda


def jit_device_function(function: Callable[..., Any]) -> Any:
    return cuda.jit(function, device=True)


def jit_inline_view(function: Callable[..., Any]) -> Any:
    return cuda.jit(function, device=True, inline="always")  # a device function may not return a view


jit_inline = jit_ir_inline = jit_kernel = jit_device_function


@jit_inline
def block_range(n: int) -> range:
    cuda.syncthreads()
    return range(np.int64(cuda.threadIdx.x), n, np.int64(cuda.blockDim.x))


@jit_inline
def grid_range(n: int) -> range:
    return range(cuda.grid(1), n, cuda.gridsize(1))


@jit_inline
def synchronize_block() -> None:
    cuda.syncthreads()


@jit_inline
def reduce_any(count: int) -> bool:
    return cuda.syncthreads_or(np.int32(count > 0)) != 0


@jit_inline
def append_item(items: Any, lengths: Any, list_index: int, item: int) -> None:
    items[cuda.atomic.add(lengths, list_index, 1)] = item


@jit_inline
def reserve_items(lengths: Any, list_index: int, count: int) -> int:
    return cuda.atomic.add(lengths, list_index, count)


@jit_inline_view
def get_pointer(array: Any, offset: int) -> Any:
    return array[offset:]


@jit_inline
def atomic_fetch_add(counter: Any, amount: int) -> int:
    previous = cuda.shared.array(1, np.int64)
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        previous[0] = cuda.atomic.add(counter, 0, amount)
    cuda.syncthreads()
    return previous[0]
