"""From result rasters to polygons and a road network."""
