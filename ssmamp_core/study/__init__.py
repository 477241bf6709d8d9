"""State evolution, simulation, fixed points and parameter sweeps."""
