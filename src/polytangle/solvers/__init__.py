"""Fitting: exact least squares, sweeps and Gauss-Newton."""
