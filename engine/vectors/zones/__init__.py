"""The share of each class in each of a user's polygons."""
