"""From the labelled imagery to the shipped weights: `python -m recipes`."""
