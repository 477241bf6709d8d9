"""Deterministic quadrature for expectations over a spectrum and over Gaussian variables."""
