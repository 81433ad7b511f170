"""Executing a plan's notebooks, on this machine or on Slurm."""
