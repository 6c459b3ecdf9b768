"""What a report shows of tickets' text, if asked to. Model folders get copied to servers."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from classifier.model.explain import Explainer
from classifier.text.cleaner import Cleaner
from schemas.manifest import USUAL_CLEANING
from trainer.fitting.training import TrainingResult

EXCERPT_CHARACTERS = 100
MOST_LABELS = 200  # that get their top words
_ROWS_SEARCHED = 50_000
_TICKETS_PER_LABEL = 100
_TOP_WORDS = 6
# Words with digits, one after another, such as the groups of a bank account or national id number.
_CODE = re.compile(r"(?:\b[^\W\d]*+\d\w*+(?:[ ./-]{1,3}(?=\w{0,4}\d))?)++")
_DIGIT = re.compile(r"\d")
_MOST_DIGITS = 5


class DoubtfulRow(NamedTuple):
    """A training row that is likely mislabelled, with the label that the model would give it."""

    id: str
    excerpt: str
    labels: list[str]
    likelier: str
    probability: float


def doubtful_rows(trained: TrainingResult, field: str) -> list[DoubtfulRow]:
    cleaner = Cleaner(USUAL_CLEANING)  # it masks contacts, even if the model's does not
    data, labels = trained.data, trained.data.labels[field]
    return [
        DoubtfulRow(
            data.ids[row], _excerpt(cleaner, data.text[row]), labels[row], likelier, probability
        )
        for row, likelier, probability in trained.suspects[field]
    ]


def _excerpt(cleaner: Cleaner, text: list[str]) -> str:
    whole = " · ".join(main.text for main, *_ in cleaner.parts([text]) if main.text)
    whole = _CODE.sub(_hide_long_number, whole[: 2 * EXCERPT_CHARACTERS])
    return f"{whole[:EXCERPT_CHARACTERS]}…" if len(whole) > EXCERPT_CHARACTERS else whole


def _hide_long_number(code: re.Match[str]) -> str:
    return _DIGIT.sub("•", code[0]) if len(_DIGIT.findall(code[0])) > _MOST_DIGITS else code[0]


def top_words(trained: TrainingResult, field: str) -> dict[str, list[str]]:
    """The words that most favour each of the commonest labels.

    A word that has a digit, or that only one ticket has, may identify someone, and is left out.
    """
    data, head = trained.data, trained.model.heads[field]
    sample = np.random.default_rng(0).permutation(len(data))[:_ROWS_SEARCHED]
    rows = defaultdict(list)
    for row in sample.tolist():
        for label in data.labels[field][row][: None if head.linear.multi else 1]:
            rows[label].append(row)
    explainer, columns = Explainer(trained.model, prefixes=False), head.live()
    words = {
        label: explainer.words(
            [data.text[row] for row in rows[label][:_TICKETS_PER_LABEL]],
            field,
            np.array([columns[label]]),
            most=_TOP_WORDS,
            least_in=2,
        )
        for label in sorted(columns, key=lambda label: -len(rows[label]))[:MOST_LABELS]
    }
    return {label: [w for w in found if not _DIGIT.search(w)] for label, found in words.items()}
