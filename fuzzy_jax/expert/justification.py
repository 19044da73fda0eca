"""Chapter 5's justification: one case's decision as a rule, from the network's strongest paths."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped

from fuzzy_jax.core import checks, mlp
from fuzzy_jax.core.formatting import escape_control_characters
from fuzzy_jax.core.types import Table
from fuzzy_jax.expert.fuzzification import INPUT_TERMS, compute_input_grades
from fuzzy_jax.expert.fuzzy_mlp import FuzzyMLP
from fuzzy_jax.expert.rule_set import format_conjunction
from fuzzy_jax.models.rule_printing import FormattedRule, render_text
from fuzzy_jax.tables import Schema


class _Hedge(NamedTuple):
    prefix: str
    typical_grade: float
    exponent: float


_HEDGES = (_Hedge("very ", 1.0, 2.0), _Hedge("", 0.85, 1.0), _Hedge("more or less ", 0.6, 0.5))


class _Clause(NamedTuple):
    feature_index: int
    term_index: int
    hedge: _Hedge | None  # None negates the term.


class Justification(NamedTuple):
    """One case's decision as a rule.

    Attributes:
        label: the predicted class.
        certainty: as `FuzzyMLP.certainty` gives it.
        clauses: the rule's conditions, the most influential first.
        conclusion: the label and the certainty as text.
        precision: the fraction of the matching rows of `X` that have `label`. None if there are none.
        coverage: the fraction of the rows of `X` that match every clause. None without `X`.
    """

    label: Any
    certainty: str
    clauses: list[str]
    conclusion: str
    precision: float | None
    coverage: float | None

    def __str__(self) -> str:
        note = ""
        if self.coverage:
            note = f"fits {self.coverage:.0%} of the rows, and is right on {self.precision:.0%} of those"
        rule = FormattedRule(1, note, format_conjunction(self.clauses), [[self.conclusion]])
        return render_text(f"Why {self.label}", [rule])


def _compute_path_weights(
    layers: mlp.Layers, grades: Float[np.ndarray, "features terms"], class_index: int
) -> Float[np.ndarray, "features terms"]:
    """For each input, the largest sum of the two weights on a path that supports the class; 0 if none."""
    hidden_layer, output_layer = layers
    activations = mlp.apply_logistic(grades.ravel() @ hidden_layer.weights + hidden_layer.biases, np)
    # An inactive unit supports the class through a negative weight, and so does a term with a low grade.
    unit_signs = np.sign(activations - 0.5)
    input_signs = np.sign(grades - 0.5).reshape(-1, 1)
    outgoing = unit_signs * np.asarray(output_layer.weights)[:, class_index]
    incoming = input_signs * unit_signs * np.asarray(hidden_layer.weights)
    path_weights = np.where((outgoing > 0) & (incoming > 0), incoming + outgoing, 0)
    return path_weights.max(axis=1).reshape(grades.shape)


def _select_hedge(grade: float) -> _Hedge | None:
    return None if grade < 0.5 else min(_HEDGES, key=lambda hedge: abs(hedge.typical_grade - grade))


def _select_clauses(
    path_weights: Float[np.ndarray, "features terms"], grades: Float[np.ndarray, "features terms"]
) -> list[_Clause]:
    """The best term of each feature, by decreasing score, up to two thirds of the total path weight."""
    scores = path_weights * np.maximum(grades, 1 - grades)
    best_terms = scores.argmax(axis=1)
    ranking = np.argsort(-scores.max(axis=1), kind="stable")
    weights = path_weights[ranking, best_terms[ranking]]
    preceding_weights = np.cumsum(weights) - weights
    selected_features = ranking[(weights > 0) & (3 * preceding_weights <= 2 * weights.sum())]
    clauses = []
    for feature_index in selected_features.tolist():
        term_index = int(best_terms[feature_index])
        hedge = _select_hedge(float(grades[feature_index, term_index]))
        clauses.append(_Clause(feature_index, term_index, hedge))
    return clauses


def _format_clause(clause: _Clause, schema: Schema, values: Shaped[np.ndarray, " features"]) -> str:
    column = schema.feature_columns[clause.feature_index]
    if column.categories:
        category_code = schema.category_codes[0][clause.feature_index]
        prefix = "not " if values[clause.feature_index] == 0 else ""
        return f"{column.name} is {prefix}{column.categories[category_code]}"
    prefix = "not " if clause.hedge is None else clause.hedge.prefix
    return f"{column.name} is {prefix}{INPUT_TERMS[clause.term_index]}"


def _match_rows(
    clauses: list[_Clause], grades: Float[np.ndarray, "rows features terms"]
) -> Bool[np.ndarray, " rows"]:
    """Whether every clause has a grade above 0.5."""
    is_match = np.ones(len(grades), bool)
    for feature_index, term_index, hedge in clauses:
        term_grades = grades[:, feature_index, term_index]
        is_match &= term_grades < 0.5 if hedge is None else term_grades**hedge.exponent > 0.5
    return is_match


def justify(
    model: FuzzyMLP, row: Table, X: Table | None = None, labels: Table | None = None
) -> Justification:
    """Trace a decision back from the predicted class, through the hidden units, to the inputs that drive it.

    Args:
        model: from `fit_fuzzy_mlp`.
        row: one row of inputs: a list, a dict, a series, or a table of one row.
        X: rows on which to measure the rule's coverage and precision.
        labels: the classes of `X`. The default is the model's predictions.

    Returns:
        The rule, which prints as text.

    Raises:
        ValueError: `model` is not a `FuzzyMLP`, or `row` holds several rows.
    """
    checks.require(
        isinstance(model, FuzzyMLP),
        f"model must be a FuzzyMLP, not {type(model).__name__}; a model with rules has explain.",
    )
    row = [row] if np.isscalar(row) else row
    values = model.read_features(row)
    checks.require(values.shape[1] == 1, f"justify takes one row, not {values.shape[1]}.")
    (grades,) = compute_input_grades(model.schema, values)
    class_index = int(model.target.compute_scores(model.compute_outputs(values)).argmax())
    clauses = _select_clauses(_compute_path_weights(model.layers, grades, class_index), grades)

    precision = None
    coverage = None
    if X is not None:
        is_match = _match_rows(clauses, compute_input_grades(model.schema, model.read_features(X)))
        (codes,) = model.target.read_targets(model.predict(X) if labels is None else labels)
        is_correct = codes[is_match] == class_index
        precision = float(is_correct.mean()) if is_correct.size else None
        coverage = float(is_match.mean())

    label = model.target.values[class_index]
    certainty = str(model.certainty(row)[0])
    return Justification(
        label=label,
        certainty=certainty,
        clauses=[_format_clause(clause, model.schema, values[:, 0]) for clause in clauses],
        conclusion=escape_control_characters(f"{model.target.name} is {label} ({certainty})"),
        precision=precision,
        coverage=coverage,
    )
