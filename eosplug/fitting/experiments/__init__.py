"""Bayesian correction of a material from measurements, with its uncertainty."""
