"""Summary, solve and rank: arrays in, arrays out, on the compiled kernels."""
