"""Other codes' tables without correction: the file's values, interpolated as its host code would."""
