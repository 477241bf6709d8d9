"""Extension of (62) to non-linear output channels by a third stage. See docs/outputs.md."""
