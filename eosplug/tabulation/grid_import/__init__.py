"""Conversion of a file's (rho, T) grid to a stable, thermodynamically consistent table."""

from eosplug.tabulation.grid_import.conversion import convert_grid_to_table

__all__ = ["convert_grid_to_table"]
