"""The rows of files that people should label first."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from classifier.model.model import Model
from trainer.data.dataset import Columns
from trainer.day_one.picking import pick_rows, pick_vectors
from trainer.day_one.pile import MOST_ROWS, has_label, read_pile, sample_of


def rows_to_label(
    model: Model, files: Sequence[Path], count: int, id: str | None, encoding: str | None
) -> list[dict[str, str | None]]:
    """Each row with its id, its text, empty label fields, and how it was picked."""
    inputs, fields = model.manifest.inputs, list(model.heads)
    data = sample_of(read_pile(files, Columns(inputs, fields, id=id, encoding=encoding)))
    labelled = np.array(has_label(data), np.bool_)
    if labelled.all():
        return []
    rows = np.append(np.flatnonzero(~labelled), np.flatnonzero(labelled)[:MOST_ROWS])
    data = data.take(rows)
    picked = pick_rows(pick_vectors(model, data.text), count, labelled[rows])
    return [
        {
            "id": data.ids[row],
            **dict(zip(inputs, data.text[row], strict=True)),
            **dict.fromkeys(fields),
            "picked": how,
        }
        for how, chosen in picked._asdict().items()
        for row in chosen
    ]
