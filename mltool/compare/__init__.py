"""Comparing the constants of two models: tolerances, layouts, conversions and pairing."""
