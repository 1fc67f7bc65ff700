"""From pixels to logits, on a device."""
