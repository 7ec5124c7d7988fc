"""Corrections that map one free energy onto another."""
