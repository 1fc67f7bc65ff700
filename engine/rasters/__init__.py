"""Reading imagery and writing result rasters."""
