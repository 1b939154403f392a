"""The entanglement of a polynomial: Schmidt spectra, entropies and their scaling laws."""
