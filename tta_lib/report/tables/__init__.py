"""The named tables, and their forms as text."""
