"""The definition of a simulation, and its validation."""
