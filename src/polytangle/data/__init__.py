"""The caller's records: their channels, times and scaling."""
