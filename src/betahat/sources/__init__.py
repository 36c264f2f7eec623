"""Frames and files, as batches of columns."""
