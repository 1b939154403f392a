"""The objects that users fit: they validate, scale, search and delegate."""
