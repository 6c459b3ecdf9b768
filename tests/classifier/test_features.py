import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

from classifier.features.alphabet import build_alphabet
from classifier.features.featurizer import Featurizer
from classifier.features.vocabulary import UNKNOWN, Vocabulary
from schemas.manifest import Block, Cleaning, Features
from tests.tickets import tickets
from trainer.fitting.matrix import build_matrix

RAW = Cleaning(html=False, replies=False, masks=False)
WORDS = Block(input=0, kind="words")
EVERY_KIND = (
    Block(input=0, kind="words", longest=3, prefixes=True),
    Block(input=1, kind="characters", longest=8),
    Block(input=0, kind="category"),
    Block(input=1, kind="length"),
)


def featurizer(*blocks):
    return Featurizer(Features(blocks=blocks or (WORDS,)), RAW, build_alphabet())


def empty():
    return Vocabulary(np.zeros(0, np.uint32), np.zeros(0, np.float32), 1.0)


def vectors(featurize, texts):
    return [rows.one(i) for rows in featurize(texts, empty()) for i in range(len(rows.familiar))]


def phrases(featurize, text):
    """For each key of one ticket, the cleaned text that it came from."""
    (found, _), cleaned = vectors(featurize, [text])[0], featurize.clean([text])
    spans = featurize.spans(cleaned, len(text), np.zeros(len(found), np.int64), found)
    return {
        key: cleaned.data[start:end].tobytes().decode()
        for key, (start, end) in zip(found.tolist(), spans, strict=True)
    }


def keys(text):
    return vectors(featurizer(), [[text]])[0].keys.tolist()


@pytest.mark.parametrize(
    ("weighting", "theirs"),
    [
        ("tfidf", {"sublinear_tf": True}),
        ("counts", {"use_idf": False}),
        ("binary", {"use_idf": False, "binary": True}),
        ("l1", {"use_idf": False, "norm": "l1"}),
    ],
)
@pytest.mark.parametrize(
    ("block", "analyzer"),
    [
        (Block(input=0, kind="words", longest=2), "word"),
        (Block(input=0, kind="characters", shortest=2, longest=4), "char_wb"),
    ],
)
def test_rows_equal_scikit_learns(weighting, theirs, block, analyzer):
    texts = [row["body"] for row in tickets(60)] + ["again " * 300 + "fee"]
    features = Features(blocks=(block,), weighting=weighting)
    starts, rows, values = build_matrix([[text] for text in texts], features, RAW, 4).sparse
    ours = csr_array((values, rows, starts)).toarray()
    sizes = (block.shortest, block.longest)
    expected = TfidfVectorizer(analyzer=analyzer, ngram_range=sizes, **theirs).fit_transform(texts)
    expected = expected.toarray()
    # The columns are in another order, which neither of these depends on.
    np.testing.assert_allclose(np.sort(ours), np.sort(expected), atol=1e-5)
    np.testing.assert_allclose(ours @ ours.T, expected @ expected.T, atol=1e-5)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Gebühr café", unicodedata.normalize("NFD", "Gebühr café")),
        ("Gebühr café", "gebuhr cafe"),
        ("Straße", "STRASSE"),
        ("İstanbul ılık", "istanbul ILIK"),
        ("ΟΔΌΣ", "οδος"),
        ("ＶＰＮ ﬁle", "vpn file"),
        ("ｶﾞｽ", "ガス"),
        ("Ｃ＋＋ C♯", "c++ c#"),
        ("환불", unicodedata.normalize("NFD", "환불")),
        ("مَرْحَبًا ٤٠٤", "مرحبا 404"),
        ("pass\u00adword", "password"),
        ("one,two\nthree", " one two  three."),
    ],
)
def test_spellings_of_one_text_read_alike(one, other):
    assert keys(one) == keys(other) != []


@pytest.mark.parametrize(("one", "other"), [("が", "か"), ("काम", "कम"), ("ดี", "ดู"), ("ab", "ba")])
def test_marks_and_order_that_change_a_word_are_kept(one, other):
    assert keys(one) != keys(other)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("请求退款VPN", "请 求 退 款 VPN"),
        ("パスを忘れ", "パ ス を 忘 れ"),
        ("ดีมากwifi ที่5", "ดี ม า ก wifi ที่ 5"),
        ("환불 요청합니다", "환불 요청합니다"),
        ("मेरा पासवर्ड", "मेरा पासवर्ड"),
        ("كلمة المرور", "كلمة المرور"),
        ("why?! €5😡", "why ? ! € 5 😡"),
        ("C++, C#, F# or g++17 (C)", "C++ C# F# or g++ 17 C"),
        ("用C#写 Notepad++", "用 C# 写 Notepad++"),
        (
            "a+b x+1 order#12 ticket# ctrl+c #tag +44 5+ n+++",
            "a b x 1 order 12 ticket ctrl c tag 44 5 n",
        ),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert list(phrases(featurizer(), [text]).values()) == words.split()


def test_prefixes_join_the_forms_of_a_word():
    featurize = featurizer(Block(input=0, kind="words", prefixes=True))
    refunds, refunded, reference = (
        set(phrases(featurize, [w])) for w in ("refunds", "refunded", "refer")
    )
    assert (len(refunds & refunded), len(refunds & reference)) == (2, 1)


def test_a_long_body_does_not_drown_the_title():
    featurize = featurizer(WORDS, Block(input=1, kind="words"))
    (vector,) = vectors(featurize, [["refund", "refund " + " ".join(map(str, range(500)))]])
    assert len(set(vector.keys)) == 502
    assert vector.values[0] == pytest.approx(0.5**0.5)


@pytest.mark.parametrize("weighting", ["tfidf", "l1"])
def test_a_quotation_counts_for_less_however_long_it_is(weighting):
    features = Features(blocks=(WORDS,), weighting=weighting)
    featurize = Featurizer(features, Cleaning(), build_alphabet())
    quoted = "refund " + " ".join(f"w{number}" for number in range(500))
    text = f"password refund\n\nOn 4 May, Ann wrote:\n> {quoted}"
    mail, plain = vectors(featurize, [[text], ["password refund"]])
    order = 1 if weighting == "l1" else 2
    assert mail.keys[:2].tolist() == plain.keys.tolist()
    assert len(set(mail.keys)) == len(mail.keys) == 507
    assert np.linalg.norm(mail.values, order) == pytest.approx(1, abs=1e-4)
    assert mail.values[1] > mail.values[0]
    assert (
        0.3 < np.linalg.norm(mail.values[2:], order) / np.linalg.norm(mail.values[:2], order) < 0.5
    )
    assert {"password", "w499"} < set(phrases(featurize, [text]).values())


@given(st.lists(st.sampled_from("abcdefg"), max_size=400))
def test_every_word_is_counted(words):
    featurize = Featurizer(Features(blocks=(WORDS,), weighting="l1"), RAW, build_alphabet())
    (vector,) = vectors(featurize, [[" ".join(words)]])
    assert (vector.values * len(words)).round().tolist() == list(Counter(words).values())


awkward = st.text(st.characters() | st.sampled_from("a+# \ufdfa\u0301\ud800ั退\U0002a6d6"))


@given(st.lists(st.tuples(awkward, awkward), max_size=5))
def test_any_text_gives_a_unit_row_whatever_its_batch(texts):
    featurize = featurizer(*EVERY_KIND)
    for text, vector in zip(texts, vectors(featurize, texts), strict=True):
        assert np.linalg.norm(vector.values) == pytest.approx(min(len(vector.keys), 1), abs=1e-4)
        whole = "".join(text).encode(errors="replace").decode()
        assert all(phrase in whole for phrase in phrases(featurize, text).values())
        np.testing.assert_array_equal(vectors(featurize, [text])[0].values, vector.values)


def test_the_text_that_grows_most_fits_the_scratch_space():
    assert build_alphabet().is_sound()
    texts = [["\ufdfa" * 9000] * 2, ["a", "b"]] * 3
    assert len(vectors(featurizer(*EVERY_KIND), texts)) == 6


@given(st.lists(st.lists(st.integers(0, 2**32 - 1) | st.integers(0, 9), max_size=80), max_size=6))
def test_a_vocabulary_numbers_keys_in_order_of_arrival(batches):
    vocabulary, expected = empty(), {}
    for batch in batches:
        batch = np.array(batch, np.uint32)
        assert vocabulary.rows(batch).tolist() == [expected.get(key, UNKNOWN) for key in batch]
        vocabulary.add(batch)
        for key in batch:
            expected.setdefault(key, len(expected))
    assert vocabulary.entries()[0].tolist() == list(expected)


@given(
    st.lists(st.sampled_from([" ", "a", "é", "語", "ดี", "?", "word ", "x" * 70]), max_size=40),
    st.integers(1, 130),
)
def test_features_do_not_depend_on_where_a_stride_ends(pieces, shift):
    text, featurize = "".join(pieces), featurizer(*EVERY_KIND[:2])
    plain, shifted = vectors(featurize, [[text, text], [" " * shift + text] * 2])
    assert [part.tolist() for part in shifted] == [part.tolist() for part in plain]
