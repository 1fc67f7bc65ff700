"""From a road raster to centrelines, junctions, surface and borders."""
