"""What an encoder promises, on the real all-MiniLM-L6-v2."""

import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classifier.features.encoder import Encoder
from classifier.model import storage
from tests.tickets import FILLER, WORDS
from tests.vectors import opened, trained_with
from trainer.encoders import transformer

pytestmark = pytest.mark.slow

EXPORTED = "Xenova/all-MiniLM-L6-v2"  # the same model, as an ONNX file
_WORDS = st.sampled_from([*FILLER.split(), *WORDS["bug"].split()]) | st.text(max_size=5)
_TICKETS = st.lists(_WORDS, max_size=30).map(lambda words: ["", " ".join(words)])


@pytest.fixture(scope="module")
def minilm():
    return opened("all-MiniLM-L6-v2")


@pytest.fixture(scope="module", params=["weights", "graph"])
def either(request, minilm):
    return minilm if request.param == "weights" else opened(EXPORTED)


@settings(max_examples=10)
@given(texts=st.lists(_TICKETS, min_size=5, max_size=20))
def test_a_vector_is_the_same_to_the_bit_in_any_batch(either, texts):
    texts += [["", " ".join(reversed(body.split()))] for _, body in texts]  # equally long
    assert either(texts).tobytes() == b"".join(either([text]).tobytes() for text in texts)


def test_our_quantised_graph_agrees_with_the_exported_one(minilm, monkeypatch):
    monkeypatch.setattr(transformer, "quantise", lambda model: None)
    texts = [["Charged twice", "Why?"], ["Parcel", FILLER], ["Größe", "naïve 你好 " * 9]]
    assert (minilm(texts) * opened(EXPORTED)(texts)).sum(axis=1).min() > 0.985


def test_it_reads_cleaned_text_up_to_the_models_own_limit(minilm):
    long = "word " * 254
    plain, marked, cut, longer = minilm(
        [["a", "b"], ["a", "<p>b</p>"], ["", long], ["", long + "more"]]
    )
    assert (plain == marked).all() and (cut == longer).all() and (plain != cut).any()


def test_it_uses_no_processor_time_when_idle(minilm):
    minilm([["ticket", str(number)] for number in range(60)])
    before = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - before < 0.1


def test_a_saved_model_understands_words_that_no_ticket_had(minilm, tmp_path):
    model = trained_with(minilm)
    storage.save(model, tmp_path / "model")
    texts = [["Refunds", "money debited"], ["Postman", "mailed goods undelivered"], [" ", "<br>"]]
    predicted = storage.load(tmp_path / "model").predict(texts)
    billing, shipping, empty = predicted.fields["queue"].answers
    assert (billing["label"], shipping["label"]) == ("billing", "shipping")
    assert empty["decision"] == "review"
    assert [billing, shipping, empty] == model.predict(texts).fields["queue"].answers


def test_mpnet_gives_the_vectors_that_sentence_transformers_does(monkeypatch):
    monkeypatch.setattr(transformer, "quantise", lambda model: None)
    long = " ".join(f"the parcel {number} never came to my door and" for number in range(25))
    vectors = opened("all-mpnet-base-v2")([["I was charged twice", "for my card"], ["", long]])
    theirs = [[0.04902, -0.03299, 0.01193], [0.01066, 0.03140, -0.01672]]
    assert vectors[:, :3] == pytest.approx(np.array(theirs), abs=1e-4)


@settings(max_examples=10)
@given(texts=st.lists(_TICKETS, min_size=1, max_size=5), tokens=st.integers(3, 40))
def test_a_shortened_encoder_is_the_one_that_its_stored_form_opens(minilm, texts, tokens):
    shorter = minilm.shortened(tokens)
    with minilm.remembering():
        minilm(texts)  # which fills the cache that they share
        vectors = shorter(texts)
    stored = Encoder(shorter.encoding, shorter.tokenizer, shorter.graph)
    assert vectors.tobytes() == stored(texts).tobytes()
    assert stored.checksum == shorter.checksum != minilm.checksum
    assert max(map(len, shorter.tokenize(texts))) <= tokens
