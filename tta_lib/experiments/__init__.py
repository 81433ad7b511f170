"""Runs, the profiles that declare them, and the sweep that executes them."""
