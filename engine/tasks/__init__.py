"""What differs between land cover and roads: decoding, loss, layers, vectoriser and headline score."""
