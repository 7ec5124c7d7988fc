"""Quantities measured from a simulation."""
