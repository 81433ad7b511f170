"""The kinds of run: training a source, adapting, and one point of the robustness study."""

from tta_lib._released import moved_names

__getattr__ = moved_names(__name__)
