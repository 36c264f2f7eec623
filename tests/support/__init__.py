"""Oracles, data and comparisons for the tests."""
