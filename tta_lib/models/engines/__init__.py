"""The two ways to run a model, and all tuning for a processor."""
