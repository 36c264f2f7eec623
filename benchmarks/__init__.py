"""Speed and memory beside other programs. Run ``python -m benchmarks --help``."""
