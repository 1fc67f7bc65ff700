"""Model files: weights and the card that describes them."""
