"""What a series needs of a model: its lags, order, entanglement and network."""
