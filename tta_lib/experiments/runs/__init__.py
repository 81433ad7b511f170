"""The kinds of run: training a source, adapting, and one point of the robustness study."""
