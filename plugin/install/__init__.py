"""Setting up the engine's own Python environment."""
