"""The words in which people give verdicts, in the panel, a sheet or a log."""

from tta_lib.online.queries import BOTH_RIGHT, BOTH_WRONG, NEITHER, SKIP, Choice, Query, Verdict
from tta_lib.seeding import rng

NO_ANSWER_TEXT = "(no answer)"
# For one answer and for two. A number is a side, from the left.
BUTTONS: dict[int, dict[str, int | Choice]] = {
    1: {"Right": 0, "Wrong": NEITHER, "Skip": SKIP},
    2: {"A is better": 0, "B is better": 1, "Both right": BOTH_RIGHT, "Both wrong": BOTH_WRONG,
        "No preference": NEITHER, "Skip": SKIP},
}  # fmt: skip
_ALSO = {
    1: {"Right": "yes, a, correct, true, 1, +1, up, thumbs up, good, 👍",
        "Wrong": "no, neither, incorrect, false, 0, -1, down, thumbs down, bad, 👎"},
    2: {"A is better": "a, a better", "B is better": "b, b better", "No preference": "tie, neither, none, both, same"},
}  # fmt: skip


def plain(word: object) -> str:
    return " ".join(str(word).casefold().replace("_", " ").split()).rstrip(".!")


def meanings(answers: int) -> dict[str, int | Choice]:
    buttons = BUTTONS[answers]
    others = {word: buttons[button] for button, words in _ALSO[answers].items() for word in words.split(", ")}
    return {plain(button): choice for button, choice in buttons.items()} | others


def sides(query: Query, seed: int) -> list[int]:
    """Candidate indices from left to right: shuffled, and the same each time a query is shown."""
    return rng(seed, query.id, "sides").permutation(len(query.candidates)).tolist()


def worded(verdict: Verdict, order: list[int]) -> str:
    """As the judge gave it, who saw the candidates in this order."""
    if verdict.correction:
        return f"the answer is “{verdict.correction.text}”" if verdict.correction.text else "there is no answer"
    side = verdict.choice if isinstance(verdict.choice, Choice) else order.index(verdict.choice)
    return next(word for word, meaning in BUTTONS[len(order)].items() if meaning == side)
