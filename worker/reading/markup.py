"""Jira's wiki markup and Markdown as plain text, for models in format 1.

Those models were served text that a mapping had made plain, and must go on giving the same
labels. Later models get the text as it was written, and clean it as they did in training.

Each pattern begins with a literal, which `re` finds quickly, and cannot run past the next
opening mark, which keeps the time linear on any text.
"""

import re
from collections.abc import Callable
from operator import itemgetter

from schemas.settings.mapping import Markup

# A character that the text must hold for the pattern to be worth trying, the pattern, and what
# takes its place.
Rewrite = tuple[str, re.Pattern[str], str | Callable[[re.Match[str]], str]]

_INNER = itemgetter(1)


def _emphasis(mark: str) -> Rewrite:
    m = re.escape(mark)
    return mark, re.compile(rf"{m}(?<![\w{m}]{m})([^\s{m}][^\n{m}]*+)(?<=\S){m}(?!\w)"), _INNER


_WIKI: list[Rewrite] = [
    ("{", re.compile(r"\{(?:code|noformat|quote|panel)(?::[^{}\n]*+)?\}"), "\n"),
    ("{", re.compile(r"\{(?:(?:color|anchor)(?::[^{}\n]*+)?|[*_+-])\}"), ""),
    ("{", re.compile(r"\{\{([^{}\n]*+)\}\}"), _INNER),
    ("!", re.compile(r"!(?<!\w!)[^!|\s][^!|\n]*\.\w{2,4}(?:\|[^!\n]*+)?!"), ""),  # an image
    ("[", re.compile(r"\[[~^][^\[\]\n]*+\]"), ""),  # a mention or an attachment
    ("[", re.compile(r"\[([^\[\]|\n]*+)\|[^\[\]\n]*+\]"), _INNER),  # a link
    ("\n", re.compile(r"\n *+(?:(?:h[1-6]\.|bq\.|[*#-]++) |----)"), "\n"),
    ("|", re.compile(r"\|\|?"), " "),
    ("\\", re.compile(r"\\\\(?=\s)"), "\n"),
    *map(_emphasis, "*_+-"),
]
_MARKDOWN: list[Rewrite] = [
    ("<", re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL), ""),
    ("_", re.compile(r"_No response_"), ""),  # what an issue form puts for an empty answer
    ("[", re.compile(r"!\[[^\[\]\n]*+\]\([^()\n]*+\)"), ""),  # an image
    ("[", re.compile(r"\[([^\[\]\n]*+)\]\([^()\n]*+\)"), _INNER),  # a link
    ("\n", re.compile(r"\n *+(?:#{1,6} |[*+-] (?:\[[ xX]\] )?|```\w*+)"), "\n"),
    ("`", re.compile(r"`"), ""),
    ("*", re.compile(r"\*\*([^*\n]++)\*\*"), _INNER),
    *map(_emphasis, "*_"),
]


def plain(markup: Markup, text: str) -> str:
    text = "\n" + text  # so that the first line begins as the others do
    for character, pattern, replacement in _WIKI if markup == "atlassian" else _MARKDOWN:
        if character in text:
            text = pattern.sub(replacement, text)
    return text.strip()
