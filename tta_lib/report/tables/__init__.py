"""Tables of numbers, and their forms as text."""
