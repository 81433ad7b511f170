"""The feedback loop: policies, methods, the session and its journal."""
