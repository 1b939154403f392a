"""Code that runs in the environment of the peers, where polytangle is not installed."""
