"""Benchmark cases for fits of tables, the pure learners, and sweeps of them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import fuzzy_jax as fz
from support import numpy_baselines, workloads
from support.features.case import SMALL_ROW_COUNTS, Calls, Case
from support.features.models import identify_four_rules, make_estimator
from support.workloads import make_borehole_classes, make_borehole_data, make_ripple_data, make_spring_signals

TEST_SEED = 99
TEST_ROW_COUNT = 5000
PEER_FITS = {
    "NumPy ANFIS": numpy_baselines.fit_anfis,
    "sklearn MLP": numpy_baselines.fit_mlp,
    "SciPy least_squares": partial(
        numpy_baselines.tune_mamdani, workloads.MAMDANI_PEAKS, workloads.MAMDANI_RULE_TABLE
    ),
}


def make_fit_case(
    feature: str,
    fit: Callable[[np.ndarray, np.ndarray], Any],
    peer: str,
    make_data: Callable[[int, int], workloads.Dataset] = make_borehole_data,
    interface: str = "function",
) -> Case:
    def compute_error(model: Any) -> float:
        """The deviation of the residuals, or the percentage misclassified. A peer's model is a function."""
        x, y = make_data(TEST_ROW_COUNT, TEST_SEED)
        predictions = getattr(model, "predict", model)(x)
        return float(np.std(predictions - y) if y.dtype.kind == "f" else 100 * np.mean(predictions != y))

    def make_calls(row_count: int, seed: int) -> Calls:
        x, y = make_data(row_count - seed, seed)
        return Calls(partial(fit, x, y), partial(PEER_FITS[peer], x, y), compute_error)

    return Case(feature, interface, make_calls, peer)


def make_interval_calls(row_count: int, seed: int) -> Calls:
    def compute_mean_width(model: Any) -> float:
        x_test, _ = make_borehole_data(TEST_ROW_COUNT, TEST_SEED)
        lower, upper = getattr(model, "predict_interval", model)(x_test)
        return float(np.mean(upper - lower))

    x, y = make_borehole_data(row_count - seed, seed)
    return Calls(
        lambda: fz.networks.fit_interval(x, y),
        partial(numpy_baselines.fit_conformal_boosting, x, y),
        compute_mean_width,
    )


def make_identification_calls(row_count: int, seed: int) -> Calls:
    def compute_simulation_error(model: Any) -> float:
        u_test, y_test = make_spring_signals(2000, TEST_SEED)
        simulate = getattr(model, "simulate", partial(numpy_baselines.simulate_free_run, model))
        return float(np.std(simulate(u_test, y_test[:2]) - y_test))

    u, y = make_spring_signals(row_count - seed, seed)
    return Calls(
        partial(identify_four_rules, u, y),
        partial(numpy_baselines.fit_lagged_anfis, u, y, 4),
        compute_simulation_error,
    )


def build_alias_table(weights: np.ndarray) -> np.ndarray:
    return np.asarray(fz.lanes.build_alias_table(jnp.asarray(weights)))


def make_algorithm_d_config() -> Any:
    return fz.vq.ALGORITHMS["d"].replace(
        min_rules=6, capacity=6, epochs=300, stop_mse=0, neighbors=10, target_mse=1
    )


def make_numba_algorithm_d(x: np.ndarray, y: np.ndarray) -> Callable[[], int]:
    """The peer of `make_algorithm_d_config`. It computes p_M once, so that its time does not count."""

    @cache
    def prepare_call() -> Callable[[], int]:
        from support.numba_baselines import run_algorithm_d

        neighbor_counts = [min(count, len(x) - 1) for count in range(10, 110, 10)]
        gas_alias_tables = [
            build_alias_table(numpy_baselines.compute_sampling_probability(x, y, count))
            for count in neighbor_counts
        ]
        uniform_alias_table = build_alias_table(np.ones(len(x)))
        return partial(run_algorithm_d, 0, x, y, gas_alias_tables, uniform_alias_table, [6], 300, 0.0)

    return lambda: prepare_call()()


def make_algorithm_d_calls(row_count: int, seed: int) -> Calls:
    x, y = make_ripple_data(row_count, seed)
    config = make_algorithm_d_config()
    return Calls(lambda: fz.vq.learn(jax.random.key(0), x, y, config), make_numba_algorithm_d(x, y))


def make_algorithm_d_estimator_calls(row_count: int, seed: int) -> Calls:
    x, y = make_ripple_data(row_count - seed, seed)
    config = make_algorithm_d_config()
    return Calls(
        lambda: make_estimator("FuzzyRegressor", algorithm=config).fit(x, y), make_numba_algorithm_d(x, y)
    )


def make_sweep_calls(
    run_trial: Callable[[jax.Array], Any], run_peer_trial: Callable[[int], Any], trial_count: int, seed: int
) -> Calls:
    return Calls(
        partial(fz.sweep, run_trial, jax.random.key(seed), trials=trial_count, progress=False),
        lambda: [run_peer_trial(trial_index) for trial_index in range(trial_count)],
    )


def make_algorithm_d_sweep_calls(trial_count: int, seed: int) -> Calls:
    x, y = make_ripple_data(200, 0)
    config = make_algorithm_d_config()
    run_peer = make_numba_algorithm_d(x, y)
    return make_sweep_calls(
        lambda key: fz.vq.learn(key, x, y, config), lambda _: run_peer(), trial_count, seed
    )


def make_bounds_sweep_calls(trial_count: int, seed: int) -> Calls:
    x = np.random.default_rng(0).random(50)
    labels = abs(x - 0.6) < 0.2
    config = fz.networks.Config(epochs=1000)
    return make_sweep_calls(
        lambda key: fz.networks.learn_bounds(key, x, labels, config),
        lambda trial_index: numpy_baselines.train_bound_networks(trial_index, x, labels, 1000),
        trial_count,
        seed,
    )


def make_baseline_calls(learner_name: str, row_count: int, seed: int) -> Calls:
    config = fz.baselines.Config(capacity=8, epochs=300, generations=300, stop_mse=0, target_mse=3e-4)
    learner = getattr(fz.baselines, learner_name)
    return Calls(partial(learner, jax.random.key(0), *make_ripple_data(row_count, seed), config))


def make_sampling_probability_calls(row_count: int, seed: int) -> Calls:
    x, y = make_ripple_data(row_count, seed)
    return Calls(
        partial(fz.training.sampling_probability, x, y, 100),
        partial(numpy_baselines.compute_sampling_probability, x, y, 100),
    )


def make_neural_gas_calls(step_count: int, seed: int) -> Calls:
    x, _ = make_ripple_data(200, seed)
    config = fz.training.GasConfig(steps=step_count)
    get_alias_table = cache(lambda: build_alias_table(np.ones(len(x))))

    def run_peer() -> None:
        from support.numba_baselines import run_neural_gas

        run_neural_gas(1, x[:16].copy(), x, get_alias_table(), step_count)

    return Calls(partial(fz.training.neural_gas, jax.random.key(0), x[:16], x, config), run_peer)


def make_grid_problem(
    row_count: int, seed: int
) -> tuple[fz.Rules, np.ndarray, np.ndarray, Callable[[], np.ndarray]]:
    """25 rules, x, y, and a function that computes their design matrix in NumPy."""
    rules = fz.dynamics.grid_rules([(0, 1)] * 2, 5)
    x, y = make_ripple_data(row_count, seed)
    compute_design = partial(
        numpy_baselines.compute_strengths, np.asarray(rules.centers), np.asarray(rules.widths), x
    )
    return rules, x, y, compute_design


def make_least_squares_calls(row_count: int, seed: int) -> Calls:
    rules, x, y, compute_design = make_grid_problem(row_count, seed)
    return Calls(
        partial(fz.training.least_squares, rules, x, y), lambda: np.linalg.lstsq(compute_design(), y)
    )


def make_online_learning_calls(row_count: int, seed: int) -> Calls:
    rules, x, y, compute_design = make_grid_problem(row_count, seed)
    state = fz.dynamics.online.hybrid_start(rules)
    return Calls(
        partial(fz.dynamics.online.learn, state, x, y, 0.0),
        lambda: numpy_baselines.run_recursive_least_squares(compute_design(), y),
    )


# Each fit is a lambda, so that its cold call counts the imports of its package.
CASES = [
    make_fit_case(
        "fit_regressor, 8 rules",
        lambda x, y: fz.fit_regressor(x, y, n_rules=8, progress=False),
        "NumPy ANFIS",
    ),
    make_fit_case(
        "fit_regressor, 8 rules, effort=0.2",
        lambda x, y: fz.fit_regressor(x, y, n_rules=8, effort=0.2, progress=False),
        "NumPy ANFIS",
    ),
    make_fit_case(
        "fit_regressor",
        lambda x, y: make_estimator("FuzzyRegressor").fit(x, y),
        "sklearn MLP",
        interface="estimator",
    ),
    make_fit_case(
        "fit_classifier",
        lambda x, y: fz.fit_classifier(x, y, progress=False),
        "sklearn MLP",
        make_borehole_classes,
    ),
    make_fit_case(
        "fit_classifier",
        lambda x, y: make_estimator("FuzzyClassifier").fit(x, y),
        "sklearn MLP",
        make_borehole_classes,
        interface="estimator",
    ),
    make_fit_case(
        "fit_possibility",
        lambda x, y: fz.networks.fit_possibility(x, y),
        "sklearn MLP",
        make_borehole_classes,
    ),
    make_fit_case("fit_fuzzy", lambda x, y: fz.networks.fit_fuzzy(x, y), "sklearn MLP"),
    make_fit_case(
        "fit_fuzzy_mlp", lambda x, y: fz.expert.fit_fuzzy_mlp(x, y), "sklearn MLP", make_borehole_classes
    ),
    make_fit_case(
        "fit_boolean", lambda x, y: fz.expert.fit_boolean(x, y), "sklearn MLP", workloads.make_boolean_data
    ),
    make_fit_case("fit_tree", lambda x, y: fz.dynamics.fit_tree(x, y), "NumPy ANFIS"),
    make_fit_case("fit_wavelets", lambda x, y: fz.dynamics.fit_wavelets(x, y), "NumPy ANFIS"),
    make_fit_case(
        "tune",
        lambda x, y: fz.linguistic.tune(workloads.make_mamdani_system(), x, y),
        "SciPy least_squares",
        make_ripple_data,
    ),
    Case("fit_interval", "function", make_interval_calls, "conformal boosting"),
    Case("identify, 4 rules", "function", make_identification_calls, "NumPy ANFIS, one step ahead"),
    Case("algorithm d, 6 rules", "pure", make_algorithm_d_calls, "Numba", SMALL_ROW_COUNTS),
    Case("algorithm d, 6 rules", "estimator", make_algorithm_d_estimator_calls, "Numba", SMALL_ROW_COUNTS),
    Case("algorithm d, 6 rules", "sweep", make_algorithm_d_sweep_calls, "Numba", (2, 20, 200), "trials"),
    Case("learn_bounds", "sweep", make_bounds_sweep_calls, "NumPy", (1, 4, 40), "trials"),
    *(
        Case(name, "pure", partial(make_baseline_calls, name), sizes=SMALL_ROW_COUNTS)
        for name in ("generation", "reduction", "ga", "pso", "sirms", "dirms")
    ),
    Case("sampling_probability", "pure", make_sampling_probability_calls, "SciPy KDTree"),
    Case("neural_gas, 16 centres", "pure", make_neural_gas_calls, "Numba", (1000, 10_000, 100_000), "steps"),
    Case("least_squares, 25 rules", "pure", make_least_squares_calls, "NumPy"),
    Case("online.learn, 25 rules", "pure", make_online_learning_calls, "NumPy"),
]
