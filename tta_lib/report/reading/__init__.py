"""Tidy tables from a results folder, from single runs or from a live session."""
