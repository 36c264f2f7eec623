"""Many regressions at once: by group, by response, and over moving windows."""
