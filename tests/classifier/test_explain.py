import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.model import storage
from classifier.model.explain import Explainer
from classifier.model.word_lists import word_lists
from tests.classifier.journals import by_ticket
from tests.tickets import KINDS, WORDS, dataset, tickets, trained
from trainer.data.dataset import Dataset
from trainer.fitting.training import TrainingOptions, train


@pytest.fixture(scope="module")
def model():
    return trained(fields=("queue", "urgency"))


def explained(model, *text):
    predicted = model.predict([text])
    Explainer(model).add_words([text], predicted)
    return by_ticket(predicted)[0]


@pytest.mark.parametrize("kind", KINDS)
def test_the_words_are_those_of_the_label(kind):
    body = "hello, the courier lost my parcel and the button is late"
    answer = explained(trained(kind), "", body)["queue"]
    assert answer["label"] == "shipping"
    assert set(answer["words"][:3]) == {"courier", "parcel", "late"}
    assert "button" not in answer["words"]


def test_each_field_has_its_own_words(model):
    answers = explained(model, "Invoice", "urgent urgent: overcharge")
    assert answers["urgency"]["words"][0] == "urgent"
    assert set(answers["queue"]["words"][:2]) == {"invoice", "overcharge"}


def test_a_misspelt_word_is_given_whole(model):
    assert explained(model, "", "my passwrod")["queue"]["words"][0] == "passwrod"


def test_masked_details_stay_masked(model):
    assert explained(model, "", "password@example.com")["queue"]["words"] == ["email"]


@pytest.mark.parametrize("text", ["", "zzzz qqqq"])
def test_unfamiliar_text_has_no_words(model, text):
    assert explained(model, text, text)["queue"]["words"] == []


def test_a_blank_model_has_no_words():
    blank = train(Dataset([], [], {"queue": []}), TrainingOptions(["body"])).model
    assert explained(blank, "invoice")["queue"]["words"] == []


def test_several_labels_each_bring_their_words():
    data = dataset(tickets(400))
    for row in range(0, 399, 3):
        data.text[row][1] += " " + data.text[row + 1][1]
        data.labels["queue"][row] += data.labels["queue"][row + 1]
    model = train(data, TrainingOptions(["title", "body"], budget=2, multi_label=["queue"])).model
    answer = explained(model, "invoice", "receipt tax password reset locked")["queue"]
    assert len(answer["labels"]) == 2
    assert all(set(answer["words"]) & set(WORDS[queue].split()) for queue in ("billing", "login"))


@given(st.lists(st.sampled_from(WORDS["bug"].split()) | st.text(max_size=6), max_size=12))
def test_explaining_any_text_only_adds_words(model, words):
    text = ("", " ".join(words))
    answers = explained(model, *text)
    for answer in answers.values():
        found = answer.pop("words")
        assert len(set(found)) == len(found) <= 5 and all(found)
    assert answers == by_ticket(model.predict([text]))[0]


def test_a_ticket_has_the_same_words_alone_and_in_a_batch_of_several_chunks(model):
    texts = [(title, body + " zzz" * 1000) for title, body in dataset(tickets(600)).text]
    predicted, explainer = model.predict(texts), Explainer(model)
    explainer.add_words(texts, predicted)
    for field, answers in predicted.fields.items():
        for text, columns, words in zip(texts, answers.choice.columns, answers.words, strict=True):
            assert words == explainer.words([text], field, columns[:1])
        assert any(answers.words)


def plain_word_list(features):
    """`word_lists` for one list, with Python's own strings."""
    pulls = {}
    for text, pull in features:
        phrase = " ".join(text.split()).lower()
        phrase = phrase.strip(" ?!") or phrase
        if not re.fullmatch(r"\w?", phrase):
            pulls[phrase] = pulls.get(phrase, 0) + pull
    listed, seen = [], set()
    for phrase in sorted(pulls, key=pulls.get, reverse=True):
        words = re.findall(r"\w+", phrase)
        if pulls[phrase] > 0.1 * max(0, *pulls.values()) and seen.isdisjoint(words):
            listed.append(phrase)
            seen.update(words)
    return listed[:5]


phrase = st.text(st.sampled_from("aAb_ \n\xa0?!-İΣ退") | st.characters(codec="utf-8"), max_size=5)


@given(st.lists(st.lists(st.tuples(phrase, st.integers(-5, 30)), max_size=12), max_size=3))
def test_compiled_word_lists_are_those_of_plain_python(lists):
    texts = [text.encode() for features in lists for text, _ in features]
    edges = np.cumsum([0, *map(len, texts)])
    found = word_lists(
        np.frombuffer(bytearray(b"".join(texts)), np.uint8),
        np.column_stack([edges[:-1], edges[1:]]),
        np.array([pull for features in lists for _, pull in features], np.float32),
        np.array(list(map(len, lists)), np.int64),
        5,
    )
    assert found == list(map(plain_word_list, lists))


@pytest.mark.slow
def test_nothing_is_left_to_compile_while_a_server_explains(model, tmp_path):
    storage.save(model, tmp_path / "model")
    program = f"""
from pathlib import Path
from classifier.features import featurizer
from classifier.model import explain, storage, word_lists

functions = explain._leads_over_mean, explain._strongest, featurizer._spans, word_lists._choose
explain.compile_explainer()
model, texts = storage.load(Path({str(tmp_path / "model")!r})), [("invoice", "my password")]
explainer = explain.Explainer(model)
explainer.add_words(texts, model.predict(texts))
explainer.shared_words(texts)
print([len(function.signatures) for function in functions])
"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"[1, 1, 1, 1]"
