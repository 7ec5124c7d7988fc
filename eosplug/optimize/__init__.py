"""Least-squares optimisation."""
