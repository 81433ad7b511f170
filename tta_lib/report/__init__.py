"""Results as DataFrames, statistics, figures and tables. It reads files only, and never imports torch."""
