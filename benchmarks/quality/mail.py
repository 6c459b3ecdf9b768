"""Accuracy and processor time when requests arrive inside replies, forwards and signatures.

The requests are banking77's. The mail around them is model-written, and what it quotes is another
request, drawn at random. That is harder than real mail, which mostly quotes the same subject.
"""

import random
import time

from benchmarks.bench import Bench, table
from benchmarks.sets import BANKING
from classifier.model import storage

_TRAINING_ROWS = 8000
_HEADER = (
    "From: Mira Holt <mira@example.com>\nSent: Monday, 4 May 2026 09:12\n"
    "To: Desk <desk@example.com>\nSubject: Question\n"
)
_ATTRIBUTION = "On Mon, 4 May 2026 at 09:12, Support <help@example.com> wrote:"
_FORWARDED = f"---------- Forwarded message ---------\n{_HEADER}"
_EMPTY_NOTES = (
    "Could you take this one?",
    "FYI",
    "Any news on this?",
    "Hi Tom,\nplease check.\nAnna",
)
_WORDY_NOTES = ("This lady phoned twice and is quite upset.", "Landed with sales by mistake.")

# Each is filled with the request, another request, and a note of each kind.
SHAPES = {
    "Plain text": "{request}",
    "Above a quoted message": f"{{request}}\n\n{_ATTRIBUTION}\n> {{other}}",
    "Above a signature": "{request}\n\nKind regards\nAnn Lee\nCard payments and transfers",
    "Above a forwarded message": f"{{request}}\n\n{_FORWARDED}\n{{other}}",
    "Quoted under a note that says nothing": f"{{empty}}\n\n{_HEADER}\n{{request}}",
    "Forwarded under another note": f"{{wordy}}\n\n{_FORWARDED}\n{{request}}",
    "Quoted under another note": f"{{wordy}}\n\n{_HEADER}\n{{request}}",
}


def _rows(bench: Bench):
    rows = BANKING.rows(bench.data, "-train")
    model = storage.load(bench.train(BANKING, rows[:_TRAINING_ROWS], "--budget=2"))
    held_out = rows[_TRAINING_ROWS:]
    for name, shape in SHAPES.items():
        choose = random.Random(0).choice
        tickets = []
        for row in held_out:
            notes = {"empty": choose(_EMPTY_NOTES), "wordy": choose(_WORDY_NOTES)}
            other = choose(held_out)["text"].strip()
            tickets.append([shape.format(request=row["text"].strip(), other=other, **notes)])
        answers = model.predict(tickets).fields[BANKING.label].answers
        right = sum(
            answer["label"] == row[BANKING.label]
            for answer, row in zip(answers, held_out, strict=True)
        )
        seconds = min(_processor_time(model, tickets) for _ in range(bench.runs))
        yield name, f"{right / len(tickets):.3f}", f"{seconds / len(tickets) * 1e6:.0f}"


def _processor_time(model, tickets):
    start = time.process_time()
    model.predict(tickets)
    return time.process_time() - start


def mail(bench: Bench):
    table("Requests inside mail", ("The request is", "Accuracy", "CPU µs"), _rows(bench))
