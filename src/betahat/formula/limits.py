"""The stated limits of the formula language."""

MAX_CHARACTERS = 100_000
MAX_NESTING = 100  # of parentheses in the text, and of operations in a tree
MAX_TERMS = 5_000
MAX_ORDER = 100  # variables in one interaction
