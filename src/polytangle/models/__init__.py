"""Ways to wire a polynomial in time."""
