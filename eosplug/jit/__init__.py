"""Numba's decorators, SIMD vectors and LLVM intrinsics."""
