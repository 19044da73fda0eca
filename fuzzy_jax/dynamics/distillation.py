"""The final fit of a dynamic model: to the whole record, and to the ensemble's response to new inputs.

Fits that match a short record equally well can differ widely on new inputs. Their median rarely does.
"""

import numpy as np

from fuzzy_jax.core.options import create_rng
from fuzzy_jax.dynamics.cross_validation import MIN_LONG_RECORD_ROWS, FoldFit
from fuzzy_jax.dynamics.flat_model import FlatModel, simulate_task
from fuzzy_jax.dynamics.problem import IdentificationProblem
from fuzzy_jax.dynamics.simulation import Segments
from fuzzy_jax.runtime.threads import map_on_threads
from fuzzy_jax.selection.distillation import STUDENT_COUNT, compute_teacher_labels, select_teachers
from fuzzy_jax.selection.size_search import SelectionResult

_MAX_TEACHER_MSE_RATIO = 4.0
_MIN_TEACHER_COUNT = 5
# Each synthetic input is this fraction of the record's input, and the rest of its reversal.
_FORWARD_FRACTIONS = (1.0, 0.8, 0.5, 0.2, 0.0)
_SYNTHETIC_WEIGHT = 0.4  # Relative to a measured row.
_MAX_LABEL_RATIO = 2  # A label this many times the record's largest scaled output is ignored.


def _make_synthetic_regressors(problem: IdentificationProblem, rng: np.random.Generator) -> list[np.ndarray]:
    """Exogenous regressors, (segments, steps, regressors), of blends of the shifted and reversed inputs."""
    u = problem.u
    blends = []
    for fraction in _FORWARD_FRACTIONS:
        forward_u = np.roll(u, rng.integers(len(u)), axis=0)
        reversed_u = np.roll(u[::-1], rng.integers(len(u)), axis=0)
        blended_u = fraction * forward_u + (1 - fraction) * reversed_u
        regressors = problem.lags.build_exogenous_regressors(blended_u, problem.data.schema.scaler)
        blends.append(regressors[problem.segment_rows])
    return blends


def _make_distillation_segments(
    problem: IdentificationProblem, teachers: list[FoldFit], rng: np.random.Generator
) -> Segments:
    """Synthetic inputs, labelled with the median of the teachers' simulations."""
    blends = _make_synthetic_regressors(problem, rng)
    history = problem.make_free_run_task(teachers[0].model).segments.history

    def simulate_teacher(teacher: FoldFit) -> np.ndarray:
        # One call for each blend has the record's shapes, and so reuses its compiled program.
        task = problem.make_free_run_task(teacher.model)
        blend_tasks = [task._replace(segments=Segments(history, blend)) for blend in blends]
        return np.concatenate([simulate_task(blend_task, teacher.model.vector) for blend_task in blend_tasks])

    labels = compute_teacher_labels(teachers, simulate_teacher).median
    is_in_range = abs(labels).max(axis=2, keepdims=True) < _MAX_LABEL_RATIO * abs(problem.scaled_y).max()
    return Segments(
        history=np.concatenate([history] * len(blends)),
        exogenous=np.concatenate(blends),
        y=np.where(is_in_range, labels, 0),
        weights=_SYNTHETIC_WEIGHT * is_in_range,
    )


def fit_final_model(problem: IdentificationProblem, search: SelectionResult[FoldFit], seed: int) -> FlatModel:
    """Refit the best fits of the selected size to every row, and return the better result.

    A nonlinear model of a short record with inputs is also fitted to the distillation segments.
    """
    all_fits = [fit for fits in search.fits.values() for fit in fits]
    ranked_fits = sorted(all_fits, key=lambda fit: fit.record_mse)
    log_errors = [np.log(fit.record_mse) for fit in ranked_fits]
    teachers = select_teachers(ranked_fits, log_errors, _MAX_TEACHER_MSE_RATIO, _MIN_TEACHER_COUNT)
    is_short_record = problem.segment_rows.size < MIN_LONG_RECORD_ROWS
    synthetic = None
    if teachers and search.size > 1 and problem.refine and problem.lags.inputs and is_short_record:
        synthetic = _make_distillation_segments(problem, teachers, create_rng(seed))

    def fit_student(start: FoldFit) -> tuple[float, FlatModel]:
        model = problem.refine_model(start.model, problem.all_rows, synthetic_segments=synthetic)
        loss = problem.compute_mse(model, problem.all_rows, is_free_run=problem.refine).mean()
        if synthetic is not None:
            task = problem.make_free_run_task(model)._replace(segments=synthetic)
            errors = simulate_task(task, model.vector) - synthetic.y
            loss += len(_FORWARD_FRACTIONS) * np.mean(synthetic.weights * errors**2)
        return float(loss), model

    starts = [fit for fit in ranked_fits if fit.size == search.size][:STUDENT_COUNT]
    _, best_model = min(map_on_threads(fit_student, starts), key=lambda student: student[0])
    return best_model
