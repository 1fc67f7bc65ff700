"""Labelled imagery, and training crops drawn from it."""
