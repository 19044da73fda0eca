"""Chapter 5's querying, for any classifier: which input to acquire next, and when to stop."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from fuzzy_jax.core import checks
from fuzzy_jax.core.formatting import format_suggestion
from fuzzy_jax.core.options import FRACTION, validate_options
from fuzzy_jax.core.types import Table
from fuzzy_jax.models import FittedModel
from fuzzy_jax.tables import ClassificationTarget

_MAX_REFERENCE_ROWS = 1000
_BIN_COUNT = 4
_MIN_EFFECTIVE_ROWS = 20
# Bandwidths and distances are in standard deviations.
_BANDWIDTHS = 0.5 * 1.3 ** np.arange(40)
_CATEGORY_DISTANCE = 2.0
_MAX_DISTANCE = 1e3
_AGREEMENT_TOLERANCE = 1e-9  # So that rounding cannot keep a unanimous vote below a confidence of 1.
_MIN_PROBABILITY = 1e-12


class AcquisitionResult(NamedTuple):
    """The state of an `Interview`.

    Attributes:
        label: the class of most completions, by weight.
        agreement: the weighted fraction of the completions that have `label`.
        question: the input to ask for next, or None to stop.
        known: the answers so far, by input name.
    """

    label: Any
    agreement: float
    question: str | None
    known: dict[str, object]


def _select_present_values(column: np.ndarray) -> np.ndarray:
    """The values that are not NaN or, if there are none, a single 0."""
    present_values = column[~np.isnan(column)]
    return present_values if present_values.size else np.zeros(1)


def _assign_bins(column: np.ndarray, is_categorical: bool) -> np.ndarray:
    """Each row's category code, or the index of its quantile bin."""
    if is_categorical:
        return np.nan_to_num(column).astype(int)
    edges = np.quantile(_select_present_values(column), np.arange(1, _BIN_COUNT) / _BIN_COUNT)
    return np.searchsorted(edges, column)


def _compute_conditional_entropy(bins: np.ndarray, votes: Float[np.ndarray, "rows classes"]) -> float:
    """The entropy of the class, given the bin of one input."""
    joint = (bins == np.unique(bins)[:, None]) @ votes + _MIN_PROBABILITY
    return float(-np.sum(joint * np.log(joint / joint.sum(axis=1, keepdims=True))))


class Interview:
    """Classifies a case from few of its inputs, by asking for the most informative one next.

    The unknown inputs are completed from the rows of `X`, each weighted by its similarity in the known ones.
    The next question is the input that leaves the least entropy in the classes of those completions. Asking
    stops when `confidence` of them agree, which is a heuristic, unlike `FuzzyMLP.decide`.

    Attributes:
        model: the classifier.
        confidence: the agreement at which asking stops.
    """

    def __init__(self, model: FittedModel, X: Table, confidence: float = 0.97) -> None:
        """Prepare the reference rows.

        Args:
            model: any fitted classifier.
            X: rows distributed like the cases to classify. At most 1,000 of them are used.
            confidence: above 0 and at most 1.

        Raises:
            ValueError: `model` is not a classifier, `confidence` is out of range, or `X` has under two rows.
        """
        is_classifier = isinstance(model, FittedModel) and isinstance(model.target, ClassificationTarget)
        checks.require(is_classifier, "model must be a fitted classifier.")
        validate_options({"confidence": confidence}, {"confidence": FRACTION})
        rows = model.to_numbers(X)
        checks.require(len(rows) > 1, f"X must have at least 2 rows; got {len(rows)}.")

        self.model = model
        self.confidence = confidence
        self._rows = np.random.default_rng(0).permutation(rows)[:_MAX_REFERENCE_ROWS]
        is_categorical = [column.categories is not None for column in model.schema.columns]
        self._is_categorical = np.array(is_categorical)
        self._scales = np.array([_select_present_values(column).std() or 1 for column in self._rows.T])
        bins = map(_assign_bins, self._rows.T, is_categorical)
        self._bins_by_name = dict(zip(model.schema.names, bins, strict=True))

    def _compute_row_weights(self, row: Float[np.ndarray, " columns"]) -> Float[np.ndarray, " rows"]:
        """A Gaussian kernel on the known inputs, at the smallest bandwidth with enough effective rows."""
        numeric_distances = np.clip((self._rows - row) / self._scales, -_MAX_DISTANCE, _MAX_DISTANCE)
        distances = np.where(
            self._is_categorical, _CATEGORY_DISTANCE * (self._rows != row), numeric_distances
        )
        squared_distances = np.nan_to_num(distances[:, ~np.isnan(row)] ** 2, nan=1).sum(axis=1)
        row_count = len(self._rows)
        for bandwidth in _BANDWIDTHS:
            weights = np.exp((squared_distances.min() - squared_distances) / (2 * bandwidth**2))
            effective_row_count = weights.sum() ** 2 / np.sum(weights**2)
            if effective_row_count >= min(_MIN_EFFECTIVE_ROWS, row_count / 2):
                return weights / weights.sum()
        return np.full(row_count, 1 / row_count)

    def _read_answers(self, known: Mapping[str, object]) -> Float[np.ndarray, " columns"]:
        schema = self.model.schema
        names = schema.names
        for name in known:
            if name not in names:
                raise ValueError(f"The model has no input {name!r}; {format_suggestion(name, names)}")
        (row,) = self.model.to_numbers({name: [known.get(name)] for name in names})
        schema.check_no_infinity(schema.expand_categories(row[:, None]))
        return row

    def _compute_votes(self, row: Float[np.ndarray, " columns"]) -> Float[np.ndarray, "rows classes"]:
        """Each completion's weight, in the column of its predicted class."""
        model = self.model
        completions = np.where(np.isnan(row), self._rows, row)
        outputs = model.compute_outputs(model.schema.expand_categories(completions.T))
        is_predicted = model.classes == model.target.decode_outputs(outputs)[:, None]
        return self._compute_row_weights(row)[:, None] * is_predicted

    def assess(self, known: Mapping[str, object]) -> AcquisitionResult:
        """Classify a case from the answers so far, and choose the next question.

        Args:
            known: the answers, by input name. None means unavailable, and that input is not asked for again.

        Returns:
            The `label`, its `agreement`, and the next `question`, which is None when asking should stop.

        Raises:
            ValueError: a name is not an input of the model.
            DataError: an answer is infinite, or is text that the model cannot read.
        """
        votes = self._compute_votes(self._read_answers(known))
        class_fractions = votes.sum(axis=0)
        agreement = float(class_fractions.max())
        candidates = [name for name in self.model.used_columns if name not in known]
        question = None
        if candidates and agreement < self.confidence - _AGREEMENT_TOLERANCE:
            question = min(
                candidates, key=lambda name: _compute_conditional_entropy(self._bins_by_name[name], votes)
            )
        label = self.model.classes.tolist()[class_fractions.argmax()]
        return AcquisitionResult(label, agreement, question, dict(known))

    def run(
        self, ask: Callable[[str], object], known: Mapping[str, object] | None = None
    ) -> AcquisitionResult:
        """Ask for one input after another, until the completions agree or no input is left.

        Args:
            ask: takes an input's name, and returns its value, or None if it is unavailable.
            known: the answers that are given in advance.

        Returns:
            The last result of `assess`, with every answer in `known`.
        """
        result = self.assess(known or {})
        while result.question is not None:
            result = self.assess(result.known | {result.question: ask(result.question)})
        return result
