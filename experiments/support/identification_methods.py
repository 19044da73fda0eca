"""The methods that identification.py compares. Each `simulate_with_*` simulates the test signal."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fuzzy_jax as fz
from support.metrics import compute_rmse

# Each regressor, and the grid on which its hyperparameters are searched.
SKLEARN_REGRESSORS = {
    "linear ARX": (LinearRegression(), {}),
    "kernel regression": (
        KernelRidge(kernel="rbf"),
        {"alpha": [1e-6, 1e-4, 1e-2, 1], "gamma": [0.01, 0.1, 1]},
    ),
    "nearest neighbours": (KNeighborsRegressor(weights="distance"), {"n_neighbors": [1, 2, 4, 8, 16]}),
}

Signal = Float[np.ndarray, " steps"]


class Signals(NamedTuple):
    u: Signal
    y: Signal


class IdentificationProblem(NamedTuple):
    """Measurements of a plant with one input and one output.

    Attributes:
        train: the signals to fit.
        test: the signals to simulate.
        input_lags: the past inputs that a model reads.
        output_lags: the past outputs that it reads.
        initial_step_count: the measured outputs from which a simulation starts.
    """

    train: Signals
    test: Signals
    input_lags: int
    output_lags: int
    initial_step_count: int


def compute_rmse_or_infinity(predictions: np.ndarray, targets: np.ndarray) -> float:
    """The RMSE, or infinity for a simulation that diverged."""
    with np.errstate(all="ignore"):
        rmse = compute_rmse(np.ravel(predictions), targets)
    return np.inf if np.isnan(rmse) else rmse


def fit_sklearn_regressor(name: str, x: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    estimator, grid = SKLEARN_REGRESSORS[name]
    search = GridSearchCV(estimator, grid, cv=TimeSeriesSplit(4), scoring="neg_mean_squared_error")
    pipeline = make_pipeline(StandardScaler(), search).fit(x, y - y.mean())
    return lambda x: pipeline.predict(x) + y.mean()


def simulate_with_sklearn(name: str, problem: IdentificationProblem, seed: int) -> Signal:
    def get_regressors(signals: Signals, t: int) -> np.ndarray:
        return np.r_[signals.y[t - problem.output_lags : t], signals.u[t - problem.input_lags : t]]

    training_steps = range(max(problem.input_lags, problem.output_lags), len(problem.train.y))
    x = np.array([get_regressors(problem.train, t) for t in training_steps])
    predict = fit_sklearn_regressor(name, x, problem.train.y[training_steps])
    simulation = Signals(problem.test.u, problem.test.y.copy())
    for t in range(problem.initial_step_count, len(simulation.y)):
        simulation.y[t] = predict(get_regressors(simulation, t)[None])[0]
    return simulation.y


def simulate_with_sysidentpy(problem: IdentificationProblem, seed: int) -> Signal:
    """Polynomial NARX by FROLS, with the degree and term count that simulate the training signal best."""
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    def fit_polynomial(degree: int, term_count: int) -> Any:
        model = FROLS(
            n_terms=term_count,
            basis_function=Polynomial(degree),
            estimator=LeastSquares(),
            order_selection=False,
            ylag=problem.output_lags,
            xlag=problem.input_lags,
        )
        return model.fit(X=problem.train.u[:, None], y=problem.train.y[:, None])

    def simulate_model(model: Any, signals: Signals) -> Signal:
        start = problem.initial_step_count - model.max_lag
        outputs = model.predict(
            X=signals.u[start:, None], y=signals.y[start : problem.initial_step_count, None]
        )
        return np.r_[signals.y[:start], outputs.ravel()]

    def compute_training_error(model: Any) -> float:
        return compute_rmse_or_infinity(simulate_model(model, problem.train), problem.train.y)

    with warnings.catch_warnings(action="ignore"):
        models = itertools.starmap(fit_polynomial, itertools.product((2, 3), (6, 9, 12, 15, 20)))
        return simulate_model(min(models, key=compute_training_error), problem.test)


def identify_plant(problem: IdentificationProblem, seed: int, model: str = "rules") -> fz.dynamics.Identified:
    return fz.dynamics.identify(
        problem.train.u,
        problem.train.y,
        input_lags=problem.input_lags,
        output_lags=problem.output_lags,
        model=model,
        seed=seed,
        progress=False,
    )


def simulate_with_fuzzy_jax(model: str, problem: IdentificationProblem, seed: int) -> Signal:
    identified = identify_plant(problem, seed, model)
    try:
        return identified.simulate(problem.test.u, problem.test.y[: problem.initial_step_count])
    except ValueError:  # The simulation is unstable.
        return np.full(len(problem.test.y), np.inf)
