"""Ordinary least squares with complete inference."""
