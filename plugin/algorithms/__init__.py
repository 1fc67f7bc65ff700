"""One file for each Processing algorithm, and what they share."""
