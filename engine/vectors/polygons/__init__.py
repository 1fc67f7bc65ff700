"""From a class raster to smooth polygons that share their edges."""
