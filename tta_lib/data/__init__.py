"""Examples, file readers, named data sets, streams and scores. Nothing here imports torch."""
