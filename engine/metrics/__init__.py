"""Scoring maps against labels."""
