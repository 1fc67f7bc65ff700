"""Fitting a network to labelled imagery."""
