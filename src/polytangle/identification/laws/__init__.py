"""Equation discovery: the few terms of an ODE that make its trajectories likeliest."""
