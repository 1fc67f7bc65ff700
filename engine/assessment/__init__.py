"""Comparing a finished map with a reference."""
