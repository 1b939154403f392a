"""Models as flat tables of operations, and the compiled loops that run them."""
