"""Fields: the columns are points of a grid, and one local polynomial serves them all."""
