"""A backup that release 0.2.0 wrote, with the labels that its model and journal gave."""

import json

from classifier.model import storage
from schemas.journal import decode
from streamlabel.operations.backups.backup_file import read_backup
from tests.classifier.journals import replayed
from tests.released.stored import labels, unpack


def test_a_backup_has_its_model_and_journal_and_they_give_the_same_labels(tmp_path):
    stored = unpack(tmp_path) / "0.2.0"
    expected = json.loads((stored / "expected.json").read_text())
    with read_backup(stored / "backup", "the backup") as backup:
        (identity,) = backup.index.models
        backup.extract_model(identity, tmp_path / "model")
        entries = [decode(value) for _, value in backup.records()]
    model = storage.load(tmp_path / "model")
    assert model.identity == identity
    assert labels(model, expected["texts"]) == expected["base"]

    assert all(entries)
    assert replayed(model, entries)[1] == expected["outcomes"]
    assert labels(model, expected["texts"]) == expected["learned"]
