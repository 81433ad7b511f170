"""A generated corpus of six domains. It shows the kit working and proves nothing about real text.

Every passage reports on two shipments. Domains differ in how they word a fact and its question, and in whether an
answer includes the word beside it ("14" or "14 crates"), so each source is right on a different share of a target.
"""

from tta_lib.data.example import Example, Span
from tta_lib.seeding import rng

_VALUES = {
    "who": ("porter", "clerk", "pilot", "farmer", "nurse", "baker", "tailor", "driver", "miner", "painter", "judge"),
    "where": ("Oslo", "Lima", "Cairo", "Perth", "Quebec", "Naples", "Dublin", "Madrid", "Boston", "Geneva", "Seoul"),
    "when": ("January", "February", "April", "June", "July", "August", "September", "October", "November"),
    "count": tuple(str(number) for number in range(12, 90)),
}
_GOODS = ("timber", "coffee", "copper", "wool", "paper", "sugar", "glass", "rice", "salt", "silk", "tea", "coal")
_BESIDE = {
    "who": ("senior {}", "junior {}", "retired {}"),
    "where": ("northern {}", "central {}", "southern {}"),
    "when": ("early {}", "late {}"),
    "count": ("{} crates", "{} boxes", "{} tons"),
}
# Three wordings of each fact: (sentence, question).
_WORDINGS = {
    "who": (
        ("A {x} signed for the {g}.", "Who signed for the {g}?"),
        ("The {g} was checked by a {x}.", "Which person checked the {g}?"),
        ("Contact for {g}: {x}.", "{g} contact"),
    ),
    "where": (
        ("The {g} went to {x}.", "Where did the {g} go?"),
        ("A depot in {x} stores the {g}.", "Which place stores the {g}?"),
        ("Destination of {g}: {x}.", "{g} destination"),
    ),
    "when": (
        ("The {g} arrived in {x}.", "When did the {g} arrive?"),
        ("By {x} the {g} was sold.", "In which month was the {g} sold?"),
        ("Deadline for {g}: {x}.", "{g} deadline"),
    ),
    "count": (
        ("They loaded {x} of {g}.", "How much {g} did they load?"),
        ("The {g} came to {x} in all.", "What amount of {g} was there?"),
        ("Quantity of {g}: {x}.", "{g} quantity"),
    ),
}
# For each domain: its wording of who, where, when and count, and the facts whose answers take the word beside them.
DOMAINS = {
    "demo-news": ((0, 0, 0, 0), ()),
    "demo-letters": ((0, 0, 1, 1), ("who", "count")),
    "demo-reports": ((1, 1, 1, 1), ("where", "when")),
    "demo-minutes": ((1, 1, 2, 2), ("who", "where", "when", "count")),
    "demo-tickets": ((2, 2, 2, 2), ("when", "count")),
    "demo-forms": ((2, 2, 0, 0), ("who", "where")),
}
PASSAGES = 600


def generate(domain: str) -> list[Example]:
    wordings, long_answers = DOMAINS[domain]
    examples = []
    for number in range(PASSAGES):
        draw = rng(0, number, domain)
        goods = draw.permutation(_GOODS)[:2]
        context, asked = "", []
        for index in draw.permutation(len(_VALUES)):
            fact, good = list(_VALUES)[index], goods[draw.integers(2)]
            sentence, question = _WORDINGS[fact][wordings[index]]
            value = str(draw.choice(_VALUES[fact]))
            phrase = str(draw.choice(_BESIDE[fact])).format(value)
            answer = phrase if fact in long_answers else value
            text = sentence.format(x=phrase, g=good)
            start = len(context) + text.index(answer)
            asked.append((question.format(g=good), Span(start, start + len(answer), answer)))
            context += text + " "
        for index, (question, span) in enumerate(asked):
            examples.append(Example(f"{domain}-{number}-{index}", question, context.strip(), (span.text,), (span,)))
    return examples
