"""What a method is, the table of built-in ones, and their policies and lessons."""
