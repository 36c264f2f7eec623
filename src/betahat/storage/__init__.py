"""Keeping a model: its file, and bringing it up to date without the old rows."""
