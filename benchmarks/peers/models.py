"""The models that a team would otherwise reach for, each used the quickest way it offers.

Each is made from texts and labels, and maps a batch of texts to (label, confidence) pairs.
"""

import hashlib
import os
import re
import tempfile
from pathlib import Path

_WORD = re.compile(r"\w+")


def _words(text):
    return " ".join(_WORD.findall(text.lower()))


class PassThrough:
    def __init__(self, texts, labels):
        self._label = max(set(labels), key=labels.count)

    def predict(self, texts):
        return [(self._label, 1.0)] * len(texts)


class Scikit:
    """TF-IDF and a linear SVM."""

    def __init__(self, texts, labels, vectorizer):
        from sklearn.svm import LinearSVC

        self._vectorizer = vectorizer
        self._model = LinearSVC().fit(vectorizer.fit_transform(texts), labels)
        self._weights = self._model.coef_.T.copy()  # or every call would transpose them

    def predict(self, texts):
        from scipy.special import softmax

        scores = self._vectorizer.transform(texts) @ self._weights + self._model.intercept_
        labels = self._model.classes_[scores.argmax(axis=1)].tolist()
        return list(zip(labels, softmax(4 * scores, axis=1).max(axis=1).tolist(), strict=True))


def scikit_words(texts, labels, longest=1):
    from sklearn.feature_extraction.text import TfidfVectorizer

    return Scikit(texts, labels, TfidfVectorizer(ngram_range=(1, longest), sublinear_tf=True))


def scikit_pairs(texts, labels):
    return scikit_words(texts, labels, longest=2)


def scikit_best(texts, labels):
    """Word pairs and character runs: the most accurate pipeline that we know of."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
    return Scikit(texts, labels, make_union(words, runs))


class River:
    def __init__(self, texts, labels):
        from river import feature_extraction, naive_bayes

        self._bag, self._model = feature_extraction.BagOfWords(), naive_bayes.MultinomialNB(0.1)
        for text, label in zip(texts, labels, strict=True):
            self.learn(text, label)

    def learn(self, text, label):
        self._model.learn_one(self._bag.transform_one(text), label)

    def predict(self, texts):
        chances = (self._model.predict_proba_one(self._bag.transform_one(t)) for t in texts)
        return [max(own.items(), key=lambda pair: pair[1]) for own in chances]


class FastText:
    def __init__(self, texts, labels):
        import fasttext

        self._labels = sorted(set(labels))
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            for text, label in zip(texts, labels, strict=True):
                print(f"__label__{self._labels.index(label)}", _words(text), file=file)
            file.flush()
            # With fewer threads than this, it leaves part of its weights uninitialised.
            self._model = fasttext.train_supervised(
                file.name, dim=32, epoch=25, lr=0.5, thread=11, verbose=0
            )

    def predict(self, texts):
        labels, chances = self._model.predict([_words(text) for text in texts])
        return [
            (self._labels[int(label[0][9:])], float(chance[0])) if label else ("", 0.0)
            for label, chance in zip(labels, chances, strict=True)
        ]


class VowpalWabbit:
    def __init__(self, texts, labels, every_label=None, passes=3):
        from vowpalwabbit import Workspace

        self._labels = sorted(set(every_label or labels))
        self._model = Workspace(oaa=len(self._labels), bit_precision=24, quiet=True)
        for text, label in list(zip(texts, labels, strict=True)) * passes:
            self.learn(text, label)

    def learn(self, text, label):
        self._model.learn(f"{self._labels.index(label) + 1} | {_words(text)}")

    def predict(self, texts):
        return [(self._labels[self._model.predict(f"| {_words(t)}") - 1], 1.0) for t in texts]


class SentenceTransformers:
    """all-MiniLM-L6-v2 in PyTorch, and logistic regression.

    Encoding takes minutes, so the vectors to train on are kept in the folder `cache`.
    """

    def __init__(self, texts, labels, cache, batch_size):
        import torch
        from sentence_transformers import SentenceTransformer
        from sklearn.linear_model import LogisticRegression

        # OpenMP's threads do not survive a fork, so only the workers get them.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(threads))
        self._encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
        self._cache, self._batch_size = Path(cache), batch_size
        self._model = LogisticRegression(C=30, max_iter=300).fit(self._cached(texts), labels)

    def predict(self, texts):
        chances = self._model.predict_proba(self._encode(texts))
        labels = self._model.classes_[chances.argmax(axis=1)].tolist()
        return list(zip(labels, chances.max(axis=1).tolist(), strict=True))

    def _encode(self, texts):
        return self._encoder.encode(texts, batch_size=self._batch_size)

    def _cached(self, texts):
        import numpy as np

        path = self._cache / f"{hashlib.sha256(repr(texts).encode()).hexdigest()}.npy"
        if not path.exists():
            self._cache.mkdir(parents=True, exist_ok=True)
            np.save(path, self._encode(texts))
        return np.load(path)


MODELS = {
    "no model": PassThrough,
    "scikit-learn words": scikit_words,
    "scikit-learn word pairs": scikit_pairs,
    "scikit-learn best": scikit_best,
    "river": River,
    "fastText": FastText,
    "Vowpal Wabbit": VowpalWabbit,
    "sentence-transformers": SentenceTransformers,
}
