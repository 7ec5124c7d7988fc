"""The solver's compiled kernels. docs/solver.md describes the method, and `sweep` is the entry point.

The modules use relative imports, so that `hydro.cuda` can compile the same files with its own `backend`,
`transfer` and `lookups`.
"""
