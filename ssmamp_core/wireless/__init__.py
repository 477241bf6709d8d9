"""Link-level simulation: fading channels, precoders, detectors and error rates."""
