"""Bayesian variable selection under a spike-and-slab prior. Start at `search`."""
