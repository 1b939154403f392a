"""Functions of a fitted model."""
