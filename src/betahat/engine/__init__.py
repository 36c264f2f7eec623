"""Runs one pass, "work on each block, then merge", on threads or on Dask. It never knows what is summed."""
