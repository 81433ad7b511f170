"""Lists of runs: the profiles, users' grids, and what they will cost."""
