"""Made-up places, drawn from above. Their labels are exact to the pixel, which few real ones are."""
