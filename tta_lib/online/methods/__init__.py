"""What a method is, the table of built-in ones, and their policies and lessons."""

from tta_lib._released import moved_names

__getattr__ = moved_names(__name__)
