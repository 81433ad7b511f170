"""The named tables, and their forms as text."""

from tta_lib._released import moved_names

__getattr__ = moved_names(__name__)
