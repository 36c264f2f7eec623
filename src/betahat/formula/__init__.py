"""Text to terms and expression trees. Nothing here sees data, and nothing is ever executed."""
