"""GIB-RSS, for land cover."""
