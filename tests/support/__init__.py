"""Oracles and data for the tests. Nothing here imports betahat."""
