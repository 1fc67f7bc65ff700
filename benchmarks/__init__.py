"""Timings, each beside its yardstick. `make bench` runs them."""
