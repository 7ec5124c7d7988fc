"""Phase-resolved tables: one spline for each phase, joined by exact coexistence."""
