"""The words in the name of a band or a column."""

import re


def words_in(name: str) -> set[str]:
    """In lower case. 'RedEdge', 'red_edge' and 'Red edge (5)' have the same, and 'GPSLongitude' has two."""
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
