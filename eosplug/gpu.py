"""The lookup on an NVIDIA GPU.

Inside your own CUDA kernel, `lookup(table(eos), rho, e)` is `eos(rho, e)` for one state.
"""

from typing import TYPE_CHECKING, Any

from eosplug.table.cuda import get_device_table, lookup

if TYPE_CHECKING:
    from eosplug.table.eos import Eos

__all__ = ["lookup", "table"]


def table(eos: "Eos") -> Any:
    """Return the device's copy of `eos.data`, for `lookup`. It is made once, and lives as long as `eos`.

    Args:
        eos: The table to copy.

    Returns:
        A Numba device array of float64.

    Raises:
        EosError: If there is no CUDA device.
    """
    return get_device_table(eos)
