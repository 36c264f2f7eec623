"""Many regressions at once: by group, formula, window, fold or subset of the terms."""
