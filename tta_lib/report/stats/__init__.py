"""Numbers: means, paired differences and findings. Nothing here draws."""
