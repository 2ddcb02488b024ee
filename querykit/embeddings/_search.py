"""Texts as weighted counts of their words, for a search."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from querykit._compat import Versioned
from querykit._inputs.blocks import blocks, progress_bar
from querykit._inputs.rows import UNSPACED
from querykit.embeddings._base import as_items
from querykit.embeddings._text import checked_texts

#: In scripts without spaces, each letter counts as a word. Python's own letters leave out the vowel
#: signs of India's scripts.
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff]){{2,}}")
#: The shares in a row's squared length: words and pairs, the title's words, and parts of words.
_SHARES, _EMBEDDING_SHARE = (0.65, 0.15, 0.2), 0.04
_COLUMNS, _TITLE_WORDS, _PART, _LETTERS_READ = 2**22, 40, 5, 20_000
_BLOCK_ROWS, _FEW_ROWS = 2000, 100


class SearchVectorizer(Versioned, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns texts into sparse rows in which a rare class is easy to find. See :doc:`/rare_rows`.

    A row holds TF-IDF weights of a text's words and pairs of words, of the words in its first
    line, which is taken for a title, and of the starts and ends of its words. Only the first
    20,000 characters are read. Fit it once, on the whole pool. Among more than 100 texts, it leaves
    out the terms that only one has, or nearly all.

    Parameters
    ----------
    embedder : transformer, optional
        Such as a :class:`TextEmbedder`, whose vectors are added with a small weight.

    Examples
    --------
    >>> X = SearchVectorizer().fit_transform(["Aspirin and stroke", "Strokes", "Sleep in mice"])
    >>> (X @ X[[0]].T).toarray().ravel() > 0
    array([ True,  True, False])
    """

    def __init__(self, embedder: Any = None) -> None:
        self.embedder = embedder

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the pool how rare each term is."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_array:
        """Do :meth:`fit` and :meth:`transform`, and read each text once."""
        texts = checked_texts(as_items(X, "SearchVectorizer"))
        counts, n, self._terms = list(_counts(texts)), len(texts), []
        for kind in range(len(_SHARES)):
            n_texts = np.zeros(_COLUMNS, np.intp)
            for block in counts:
                np.add.at(n_texts, block[kind].indices, 1)
            is_kept = (n_texts > 1) & (n_texts <= 0.95 * n) if n > _FEW_ROWS else n_texts > 0
            kept = np.flatnonzero(is_kept).astype(np.int32)
            rarity = 1 + np.log((1 + n) / (1 + n_texts[kept]))
            self._terms.append((kept, rarity.astype(np.float32)))
        if not any(len(kept) for kept, _ in self._terms):
            raise ValueError("These texts have no words by which to tell them apart.")
        vectors = self._embed(texts)
        self.mean_ = None if vectors is None else vectors.mean(axis=0)
        # Each block of counts is freed once it is weighted.
        return self._rows((counts.pop(0) for _ in range(len(counts))), vectors)

    def transform(self, X: Any) -> sparse.csr_array:
        """Return a row for each text."""
        check_is_fitted(self)
        texts = checked_texts(as_items(X, "SearchVectorizer"))
        return self._rows(_counts(texts), self._embed(texts))

    def _embed(self, texts: list[str]) -> Any:
        return None if self.embedder is None else self.embedder.transform(texts)

    def _rows(self, counts: Iterator[list[Any]], vectors: Any) -> sparse.csr_array:
        rows = []
        for number, block in enumerate(counts):
            parts = []
            for table, (kept, rarity), share in zip(block, self._terms, _SHARES, strict=True):
                table = table[:, kept]
                table.data = (1 + np.log(table.data)) * rarity[table.indices]
                parts += [normalize(table) * share**0.5] if len(kept) else []
            if vectors is not None:
                own = vectors[number * _BLOCK_ROWS :][:_BLOCK_ROWS] - self.mean_
                parts.append(sparse.csr_array(normalize(own) * _EMBEDDING_SHARE**0.5))
            rows.append(sparse.hstack(parts, "csr", np.float32))
        return sparse.csr_array(sparse.vstack(rows, "csr"))


def _counts(texts: list[str]) -> Iterator[list[Any]]:
    """Yield, for each block of texts, the counts of each kind of term."""
    hasher = FeatureHasher(_COLUMNS, input_type="string", alternate_sign=False, dtype=np.float32)
    with progress_bar("Reading", len(texts), None) as advance:
        for block in blocks(len(texts), _BLOCK_ROWS):
            kinds = zip(*map(_terms_of, texts[block]), strict=True)
            yield [hasher.transform(terms) for terms in kinds]
            advance(len(texts[block]))


def _terms_of(text: str) -> tuple[list[str], list[str], list[str]]:
    title, _, rest = unicodedata.normalize("NFKC", text[:_LETTERS_READ]).casefold().partition("\n")
    first = _WORD.findall(title)
    words = first + _WORD.findall(rest)
    ends = ["-" + word[-_PART:] for word in words if len(word) > _PART + 2]
    starts = [word[:_PART] for word in words]
    return [*words, *map(" ".join, pairwise(words))], first[:_TITLE_WORDS], starts + ends
