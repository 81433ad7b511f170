"""From a file's bytes to records, columns and answers, with an account of each repair."""
