"""Stable hashes, and random draws that depend on nothing but their key."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """A SHA-256 of JSON-like values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def seed_for(seed: int, step: object, purpose: str) -> int:
    return int(digest(int(seed), step, purpose)[:15], 16)


def rng(seed: int, step: object, purpose: str) -> np.random.Generator:
    """No generator is carried from step to step, so resuming or evaluating more often changes no draw."""
    return np.random.default_rng(seed_for(seed, step, purpose))
