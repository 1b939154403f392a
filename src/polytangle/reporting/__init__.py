"""A fitted model or a diagnosis, as figures and as one HTML page."""
