"""Least squares as a minimum, a projection and a ratio of moments; and what each coefficient means."""
