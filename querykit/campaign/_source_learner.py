"""The learner of a campaign on a file: features for its rows, and the model behind them."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import Normalizer

from querykit._inputs.errors import logger
from querykit.campaign._file import CLASSIFY, REGRESS
from querykit.campaign._source import TABLE, TFIDF, Source
from querykit.datasets._writing import write_whole
from querykit.embeddings import ImageEmbedder, SearchVectorizer, TextEmbedder
from querykit.embeddings._base import version_of
from querykit.embeddings._cache import default_folder, key_of
from querykit.learners import ActiveLearner
from querykit.models import PoolClassifier, PoolRegressor, RelevanceClassifier
from querykit.models._pipeline import model_of
from querykit.models._pool import MOST_NODES
from querykit.models._pool_fitting import read_pool

_MOST_TERMS, _LETTERS_READ = 30_000, 2000


class KnownTexts(BaseEstimator):  # type: ignore[misc]
    """Looks up the rows of the pool's texts, which would take a minute to make in each round."""

    def __init__(self, texts: Any, rows: Any, vectorizer: SearchVectorizer) -> None:
        self.texts, self.rows, self.vectorizer = texts, rows, vectorizer
        self.places_ = {text: place for place, text in enumerate(texts)}

    def fit(self, X: Any, y: Any = None) -> "KnownTexts":
        return self

    def transform(self, X: Any) -> Any:
        places = [self.places_.get(text) for text in list(X)]
        return self.vectorizer.transform(X) if None in places else self.rows[places]


class SourceLearner:
    """Gets a learner ready on first use, since most commands need no model."""

    def __init__(self, source: Source, home: Path) -> None:
        self.learner = ActiveLearner(random_state=0)
        self._source, self._home = source, home
        self._is_ready = False
        self._names: dict[Any, str] | None = None

    @property
    def has_model(self) -> bool:
        return isinstance(self.learner.estimator, Pipeline)

    def prepare(
        self, classes: list[Any], descriptions: dict[Any, str], task: str = CLASSIFY
    ) -> None:
        """Read the pool, and let the model start from the names of today's classes."""
        names = {each: f"{each} {descriptions.get(each, '')}".replace("_", " ") for each in classes}
        if not self._is_ready:
            kind = "numbers" if task == REGRESS else "pool"
            self.learner.estimator = self._cached(kind, lambda: self._model_of_pool(task))
            self._is_ready, self._names = True, None
        if names != self._names and task == CLASSIFY:
            self.learner.estimator[-1].class_vectors = self._class_vectors(names)
            self.learner._forget_labels()
            self._names = names

    def prepare_search(self, positive: Any) -> None:
        """Read the pool for a search. Among texts, that has a model of its own."""
        if not self._source.is_text:
            self.prepare([], {})
        elif getattr(model_of(self.learner).estimator, "positive", None) != positive:
            known = KnownTexts(self._source.X, *self._cached("search", self._rows_to_search))
            model = RelevanceClassifier(positive=positive)
            self.learner.estimator = make_pipeline(FrozenEstimator(known), model)
            self.learner._forget_labels()
            self._is_ready = False

    def _class_vectors(self, names: dict[Any, str]) -> dict[Any, Any] | None:
        if not self._source.is_text or len(names) < 2:
            return None
        vectors = self.learner.estimator[0].transform([name.strip() for name in names.values()])
        by_class = {label: vectors[[at]] for at, label in enumerate(names)}
        # Counts of words say nothing of a name that no text uses.
        return by_class if all(abs(vector).sum() for vector in by_class.values()) else None

    def _model_of_pool(self, task: str) -> Pipeline:
        last = PoolRegressor if task == REGRESS else PoolClassifier
        model = make_pipeline(*self._transformers(), last(random_state=0))
        read_pool(model, self._source.X, None)
        return model

    def _rows_to_search(self) -> tuple[Any, SearchVectorizer]:
        vectorizer = SearchVectorizer(None if self._features == TFIDF else self._transformers()[0])
        return vectorizer.fit_transform(self._source.X), vectorizer

    def _cached(self, kind: str, make: Callable[[], Any]) -> Any:
        """Return the work on the pool, from the user's own cache if that is current."""
        # Never beside the campaign's file: a pickle that a colleague sends could run any code.
        path = default_folder() / f"{kind}-{key_of(str(self._home)).hex()}.pickle"
        with suppress(Exception), path.open("rb") as file:
            if file.read(32) == self._key():
                return pickle.load(file)
        try:
            model = make()
        except (ImportError, OSError) as error:
            if self._source.is_text and self._features != TFIDF:
                raise type(error)(f'{error}. Or start again with features="tfidf".') from error
            raise
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, self._key() + pickle.dumps(model, pickle.HIGHEST_PROTOCOL))
        except OSError as error:
            logger.warning("The next opening will be slow too, without a cache: %s", error)
        return model

    @property
    def _features(self) -> str:
        name = self._source.settings["features"]
        folder = self._home.parent / name
        return str(folder.resolve() if name not in (TFIDF, TABLE) and folder.is_dir() else name)

    def _key(self) -> bytes:
        pool, name = self._source.pool, self._features
        model = name if name in (TFIDF, TABLE) else version_of(name)
        columns = self._source.settings["columns"]
        # Another release may make something else of the pool.
        installed = max(
            file.stat().st_mtime_ns for file in Path(__file__).parents[1].glob("*/*.py")
        )
        versions = repr([installed, sklearn.__version__, np.__version__, name, model, columns])
        content = versions.encode() + pool.digests.tobytes() + pool.fingerprints.tobytes()
        return hashlib.sha256(content).digest()

    def _transformers(self) -> list[Any]:
        if self._features == TABLE:
            return []
        if self._features != TFIDF:
            name = self._features
            return [
                TextEmbedder(name, exact=False) if self._source.is_text else ImageEmbedder(name)
            ]
        texts = self._source.X
        common = {"sublinear_tf": True, "max_features": _MOST_TERMS, "dtype": np.float32}
        common |= {"preprocessor": _start_of, "min_df": 1 + (len(texts) > 1000)}
        words = TfidfVectorizer(token_pattern=r"\w+|\S", **common)
        # Parts of words bear with typing errors, endings, and scripts without spaces.
        parts = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **common)
        both = make_pipeline(make_union(words, parts), Normalizer())
        # Frozen, since the class vectors are in its columns.
        return [FrozenEstimator(both.fit(texts.iloc[:: len(texts) // MOST_NODES + 1]))]


def _start_of(text: str) -> str:
    return text[:_LETTERS_READ].casefold()
