"""The archive of what release 0.1.0 stored. Never change it: add another for a later release.

It has a folder for each kind of model, with `model`, `journal.jsonl` and `expected.json`. The
journal of `retrained` starts with the model `first`. The tickets are generated.

`0.1.0-cnn` has a model with that encoder, and no journal. Its `expected.json` has the
encoder's checksum and vectors too.
"""

import json
import shutil
from pathlib import Path


def unpack(folder):
    for name in ("0.1.0.tar.xz", "0.1.0-cnn.tar.xz"):
        shutil.unpack_archive(Path(__file__).with_name(name), folder, filter="data")
    return folder


def journal_records(folder):
    """The key and value of each record."""
    records = map(json.loads, (folder / "journal.jsonl").read_text().splitlines())
    return [(record["key"].encode(), record["value"].encode()) for record in records]
