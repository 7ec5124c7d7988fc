"""A neural multiphase model from a table alone."""

from eosplug.fitting.tables.api import fit_table

__all__ = ["fit_table"]
