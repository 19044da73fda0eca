"""A direct implementation of each task in NumPy, SciPy or scikit-learn, for the benchmarks to compare with.

The baseline of a command imports this module in a timed process. So it imports only NumPy at the top.
"""

from collections.abc import Callable, Sequence

import numpy as np

Predictor = Callable[[np.ndarray], np.ndarray]
IntervalPredictor = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def compute_log_firing(centers: np.ndarray, widths: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(rows, rules), by matrix products, which are several times faster than broadcasting."""
    precisions = widths**-2.0
    constant_terms = np.sum(centers**2 * precisions, axis=1)
    return x @ (centers * precisions).T - (x**2 @ precisions.T + constant_terms) / 2


def compute_strengths(centers: np.ndarray, widths: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Normalised firing strengths, (rows, rules)."""
    log_firing = compute_log_firing(centers, widths, x)
    firing = np.exp(log_firing - log_firing.max(axis=1, keepdims=True))
    return firing / firing.sum(axis=1, keepdims=True)


def predict_sugeno(rules: Sequence[np.ndarray], x: np.ndarray) -> np.ndarray:
    """The output of Gaussian rules with linear consequents."""
    centers, widths, consequents = rules
    rule_outputs = x @ consequents[:, 1:, 0].T + consequents[:, 0, 0]
    return np.sum(compute_strengths(centers, widths, x) * rule_outputs, axis=1)


def fit_anfis(x: np.ndarray, y: np.ndarray, n_rules: int = 8, epochs: int = 100) -> Predictor:
    """Jang's hybrid rule from k-means: least squares for the consequents, then a step of fixed length."""
    from sklearn.cluster import KMeans

    mean = x.mean(axis=0)
    deviation = x.std(axis=0)
    x = (x - mean) / deviation
    centers = KMeans(n_rules, random_state=0).fit(x).cluster_centers_
    widths = np.full_like(centers, 2)
    regressors = np.c_[np.ones(len(x)), x]

    def solve_consequents() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        strengths = compute_strengths(centers, widths, x)
        design = (strengths[:, :, None] * regressors[:, None]).reshape(len(x), -1)
        solution = np.linalg.solve(design.T @ design + 0.01 * np.eye(design.shape[1]), design.T @ y)
        return solution, strengths, design

    for _ in range(epochs - 1):
        solution, strengths, design = solve_consequents()
        outputs = design @ solution
        rule_outputs = regressors @ solution.reshape(n_rules, -1).T
        firing_gradients = (outputs - y)[:, None] * strengths * (rule_outputs - outputs[:, None])
        offsets = (x[:, None] - centers) / widths
        center_gradients = np.einsum("pr,pri->ri", firing_gradients, offsets) / widths
        width_gradients = np.einsum("pr,pri->ri", firing_gradients, offsets**2) / widths
        gradient_norm = np.linalg.norm([center_gradients, width_gradients])
        centers = centers - 0.1 * center_gradients / gradient_norm
        widths = widths - 0.1 * width_gradients / gradient_norm
    consequents = solve_consequents()[0].reshape(n_rules, -1, 1)
    return lambda x: predict_sugeno((centers, widths, consequents), (x - mean) / deviation)


def fit_lagged_anfis(u: np.ndarray, y: np.ndarray, n_rules: int) -> Predictor:
    """ANFIS on two lags of each signal, trained one step ahead."""
    return fit_anfis(np.c_[y[1:-1], y[:-2], u[1:-1], u[:-2]], y[2:], n_rules)


def simulate_free_run(predict: Predictor, u: np.ndarray, y_start: np.ndarray) -> np.ndarray:
    """Feed `predict` its outputs. It takes `len(y_start)` lags of y and then of u, the latest first."""
    y = np.resize(y_start, len(u))
    lag_count = len(y_start)
    for t in range(lag_count, len(u)):
        regressors = np.concatenate([y[t - lag_count : t][::-1], u[t - lag_count : t][::-1]])
        y[t] = predict(regressors[None])[0]
    return y


def fit_mlp(x: np.ndarray, y: np.ndarray) -> Predictor:
    """scikit-learn's MLP with its defaults, on z-scores. It is a classifier unless `y` holds floats."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if y.dtype.kind == "f":
        network = TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())
    else:
        network = MLPClassifier(random_state=0)
    return make_pipeline(StandardScaler(), network).fit(x, y).predict


def fit_conformal_boosting(x: np.ndarray, y: np.ndarray) -> IntervalPredictor:
    """Conformalised quantile regression for 90%, with as many calibration rows as `fit_interval` uses."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import train_test_split

    calibration_size = min(1000, round(len(y) / 5))
    x_train, x_calibration, y_train, y_calibration = train_test_split(
        x, y, test_size=calibration_size, random_state=0
    )
    lower, upper = (
        HistGradientBoostingRegressor(loss="quantile", quantile=quantile).fit(x_train, y_train)
        for quantile in (0.05, 0.95)
    )
    scores = np.maximum(
        lower.predict(x_calibration) - y_calibration, y_calibration - upper.predict(x_calibration)
    )
    margin = np.sort(scores)[int(np.ceil(0.9 * (len(scores) + 1))) - 1]
    return lambda x: (lower.predict(x) - margin, upper.predict(x) + margin)


def compute_sampling_probability(x: np.ndarray, y: np.ndarray, neighbor_count: int) -> np.ndarray:
    """The paper's p_M, by a k-d tree."""
    from scipy.spatial import KDTree

    distances, indices = KDTree(x).query(x, neighbor_count + 1, workers=-1)
    slope_sums = np.sum(abs(y[np.asarray(indices)[:, 1:]] - y[:, None]) / distances[:, 1:], axis=1)
    return slope_sums / slope_sums.sum()


def predict_mamdani(peaks: np.ndarray, rule_table: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Inference as in MATLAB, for two inputs and an output on [0, 1] with triangles at rows of `peaks`."""
    output_grid = np.linspace(0, 1, 101)
    one_hot_terms = np.eye(peaks.shape[1])

    def compute_memberships(values: np.ndarray, variable_index: int) -> np.ndarray:
        return np.array([np.interp(values, peaks[variable_index], term) for term in one_hot_terms])

    firing = np.minimum(compute_memberships(x[:, 0], 0)[:, None], compute_memberships(x[:, 1], 1))
    output_sets = compute_memberships(output_grid, 2)
    aggregate = np.zeros((len(x), len(output_grid)))
    for term in np.unique(rule_table):
        activations = firing[rule_table == term].max(axis=0)
        np.maximum(aggregate, np.minimum(activations[:, None], output_sets[term]), out=aggregate)
    return aggregate @ output_grid / aggregate.sum(axis=1)


def tune_mamdani(peaks: np.ndarray, rule_table: np.ndarray, x: np.ndarray, y: np.ndarray) -> Predictor:
    """Fit all `peaks` but each variable's first and last, by SciPy's least squares."""
    from scipy.optimize import least_squares

    def replace_inner_peaks(inner_peaks: np.ndarray) -> np.ndarray:
        return np.c_[peaks[:, 0], np.sort(inner_peaks.reshape(3, -1)), peaks[:, -1]]

    def compute_residuals(inner_peaks: np.ndarray) -> np.ndarray:
        return predict_mamdani(replace_inner_peaks(inner_peaks), rule_table, x) - y

    solution = least_squares(compute_residuals, peaks[:, 1:-1].ravel(), bounds=(0, 1))
    return lambda x: predict_mamdani(replace_inner_peaks(solution.x), rule_table, x)


def run_recursive_least_squares(design: np.ndarray, y: np.ndarray) -> np.ndarray:
    weights = np.zeros(design.shape[1])
    covariance = 1e4 * np.eye(design.shape[1])
    for row, target in zip(design, y, strict=True):
        direction = covariance @ row
        gain = direction / (1 + row @ direction)
        weights = weights + gain * (target - row @ weights)
        covariance = covariance - np.outer(gain, direction)
    return weights


def simulate_satellites(rules: Sequence[np.ndarray], states: np.ndarray, step_count: int) -> np.ndarray:
    """The closed-loop trajectories from all initial `states` at once, (steps, states, 2)."""
    centers, widths, consequents = rules
    trajectories = np.empty((step_count, *states.shape))
    for step in range(step_count):
        trajectories[step] = states
        torques = compute_strengths(centers, widths, states) @ consequents
        states = states + 0.01 * np.concatenate([states[:, 1:], torques], axis=1)
    return trajectories


def train_bound_networks(seed: int, x: np.ndarray, labels: np.ndarray, epochs: int) -> list[np.ndarray]:
    """The necessity and the possibility network of one input, trained together as in `learn_bounds`."""
    rng = np.random.default_rng(seed)
    parameters = [rng.uniform(-1, 1, shape) for shape in ((2, 5), (2, 5), (2, 5), 2)]
    hidden_weights, hidden_biases, output_weights, output_biases = parameters
    velocities = [np.zeros_like(parameter) for parameter in parameters]
    # The label whose rows keep a loss weight of 1 in each network. The others get omega.
    full_weight_labels = np.array([False, True])
    row_order = rng.permutation(len(x))
    for epoch in range(1, epochs + 1):
        omega = 1 / (1 + (10 * epoch / epochs) ** 2)
        for row in row_order:
            hidden = 1 / (1 + np.exp(-(hidden_weights * x[row] + hidden_biases)))
            output = 1 / (1 + np.exp(-((output_weights * hidden).sum(axis=1) + output_biases)))
            loss_weights = np.where(full_weight_labels == labels[row], 1, omega)
            output_delta = loss_weights * (labels[row] - output) * output * (1 - output)
            hidden_delta = output_delta[:, None] * output_weights * hidden * (1 - hidden)
            directions = hidden_delta * x[row], hidden_delta, output_delta[:, None] * hidden, output_delta
            for parameter, velocity, direction in zip(parameters, velocities, directions, strict=True):
                velocity *= 0.9
                velocity += 0.25 * direction
                parameter += velocity
    return parameters


def chain_forward(rules: Sequence[tuple[frozenset[int], int]], facts: set[int]) -> set[int]:
    """Pass over `rules`, each (premises, conclusion), until a pass adds no fact."""
    known = set(facts)
    previous_count = -1
    while len(known) > previous_count:
        previous_count = len(known)
        for premises, conclusion in rules:
            if conclusion not in known and premises <= known:
                known.add(conclusion)
    return known
