"""MPI communication and domain decomposition."""
