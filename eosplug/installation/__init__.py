"""Compilation of the kernels while the package is built, so that no first call waits for it."""
