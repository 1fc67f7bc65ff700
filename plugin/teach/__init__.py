"""The Teach panel: paint on the map, and watch the model learn."""
