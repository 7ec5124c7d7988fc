"""Columns of measured or simulated data."""

from eosplug.formats.columns.sheet import Sheet

__all__ = ["Sheet"]
