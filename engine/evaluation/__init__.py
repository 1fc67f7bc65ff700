"""Scoring models on datasets, and finished maps against references."""
