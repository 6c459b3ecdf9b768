"""Model folders and journals that release 0.1.0 wrote, with the labels that it gave for them."""

import json

import numpy as np
import pytest

from classifier.model import storage
from schemas.journal import decode
from tests.classifier.journals import replayed
from tests.released.stored import journal_records, labels, unpack
from tests.tickets import KINDS


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("released"))


@pytest.mark.parametrize("name", [*KINDS, "multi-label", "retrained"])
def test_a_model_and_its_journal_give_the_same_labels(stored, name):
    model = storage.load(stored / name / "model")
    expected = json.loads((stored / name / "expected.json").read_text())
    assert labels(model, expected["texts"]) == expected["base"]

    entries = [decode(value) for _, value in journal_records(stored / name)]
    _, outcomes = replayed(model, entries)
    assert outcomes == expected["outcomes"]
    assert labels(model, expected["texts"]) == expected["learned"]


def test_a_network_gives_the_same_vectors_under_the_same_checksum(stored):
    model = storage.load(stored / "cnn" / "model")
    expected = json.loads((stored / "cnn" / "expected.json").read_text())
    assert labels(model, expected["texts"]) == expected["base"]
    assert model.dense.encoder.checksum == expected["checksum"]  # it finds the journal's vectors
    assert np.allclose(model.dense.encoder(expected["texts"]), expected["vectors"], atol=1e-3)
