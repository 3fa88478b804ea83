"""Passes over the input: rows, a sample, sums and ranks. Nothing here knows a metric by name."""
