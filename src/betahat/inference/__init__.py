"""Estimates, covariances, tests, ANOVA, prediction, influence and checks.

It sees no files, and prints nothing.
"""
