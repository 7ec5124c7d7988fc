"""Phase equilibrium between the branches of a free energy."""
