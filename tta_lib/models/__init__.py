"""Models that answer questions and learn from spans."""
