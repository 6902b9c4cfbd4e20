"""Top-n lists and their metrics, on indices."""
