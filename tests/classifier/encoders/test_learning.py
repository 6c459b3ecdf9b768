"""Training and learning from the journal, with an encoder."""

import numpy as np
import pytest

from classifier.features.onnx_runtime import Runtime
from schemas.errors import UserError
from tests.classifier.journals import examples, labels, replayed, state
from tests.tickets import dataset, tickets
from tests.vectors import INPUTS, opened, trained_with, write_vectors
from trainer.evaluation.desk import Agents
from trainer.evaluation.simulation import simulate
from trainer.fitting.retraining import options_of
from trainer.fitting.training import TrainingOptions, train

pytestmark = pytest.mark.slow


@pytest.fixture
def encoder(tmp_path):
    return opened(write_vectors(tmp_path))


@pytest.fixture
def encoded(monkeypatch):
    """The token ids of every text that the network has read."""
    texts, run = [], Runtime.run
    monkeypatch.setattr(Runtime, "run", lambda *a: texts.extend(map(tuple, a[1])) or run(*a))
    return texts


def with_vectors(model, examples):
    return [e.model_copy(update={"vectors": model.to_store(model.text(e.text))}) for e in examples]


@pytest.mark.parametrize("kind", ["adaptive", "river-lr"])
@pytest.mark.parametrize("history", [0, 200])
def test_a_new_label_is_learned_along_with_words_near_its_own(encoder, kind, history):
    model = trained_with(encoder, history, kind)
    replayed(model, examples(60))
    assert labels(model, [{"title": "tort", "body": ""}]) == ["legal"]


def test_stored_vectors_spare_the_encoder_and_change_nothing(encoder, encoded):
    first, second = trained_with(encoder), trained_with(encoder)
    stored = with_vectors(first, examples(30))
    encoded.clear()
    replayer = replayed(first, stored)[0]
    assert not encoded
    assert state(replayer) == state(replayed(second, examples(30))[0])


@pytest.mark.parametrize("bad", [b"", b"\0" * 31, np.full(16, np.inf, "<f2").tobytes()])
def test_an_unusable_stored_vector_is_made_again(encoder, bad):
    texts = [["invoice", "crash"]]
    assert (encoder.recall(texts, [{encoder.checksum: bad}]) == encoder(texts)).all()


def test_replay_remembers_negative_values(encoder):
    remembered = trained_with(encoder).memories["queue"]["values"][:200]
    assert remembered.min() < 0
    assert np.allclose(np.linalg.norm(remembered, axis=1), 1, atol=1e-5)


def test_training_and_simulating_encode_each_text_once(encoder, encoded):
    options = TrainingOptions(INPUTS, budget=4, encoder=encoder)
    assert simulate(dataset(tickets(200)), options, 0.5, Agents()).right.mean() > 0.95
    assert len(encoded) == len(set(encoded)) == 200


def test_naive_bayes_refuses_an_encoder(encoder):
    with pytest.raises(UserError, match="another --kind"):
        trained_with(encoder, kind="river-nb")


def test_retraining_keeps_the_encoder_and_so_the_journals_vectors(encoder):
    model = trained_with(encoder)
    again = train(dataset(tickets(50, seed=1)), options_of(model, 2)).model
    assert again.to_store(["invoice", ""]) == model.to_store(["invoice", ""]) != {}
