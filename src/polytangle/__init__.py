"""Learn nonlinear dynamics as high-order polynomials in tensor-network form."""
