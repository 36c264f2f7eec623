"""Names for columns that are added to a table. Every layer may import this module."""

from collections.abc import Container


def unused_name(name: str, taken: Container[str]) -> str:
    """With as many underscores as set it apart.

    >>> unused_name("x", ["se"]), unused_name("se", ["se", "se_"])
    ('x', 'se__')
    """
    while name in taken:
        name += "_"
    return name
