"""The errors that the command line prints as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class TTAError(Exception):
    """Base of every error that the kit raises on purpose."""

    def _render_traceback_(self) -> list[str]:
        """In a notebook too, the message stands alone."""
        return [f"{type(self).__name__}: {self}"]


class InputError(TTAError, ValueError):
    """A file, setting or argument that cannot be used."""


class RunError(TTAError, RuntimeError):
    """A run that cannot go on: a full disk, a second writer, a diverged model."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """An error for a misspelt name that suggests the nearest valid one."""
    names = sorted(valid)
    nearest = get_close_matches(str(name), names, n=1, cutoff=0)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Valid: {', '.join(names)}.")
