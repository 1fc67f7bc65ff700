"""Teaching a model from drawn labels: a small head on its features, fitted in a moment."""
