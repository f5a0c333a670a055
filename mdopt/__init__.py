"""Fit particle structures to pair correlations."""
