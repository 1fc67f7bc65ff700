"""One polygon for each building, with straight walls."""
