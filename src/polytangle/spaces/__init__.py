"""Polynomials, their local bases and their two representations."""
