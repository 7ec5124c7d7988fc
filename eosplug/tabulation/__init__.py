"""Conversion of models and imported grids to thermodynamically stable tables."""
