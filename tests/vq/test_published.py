"""The paper's results on a reduced protocol: one algorithm and a few trials.

`experiments/function_approximation.py` and `classification.py` run the full protocol.
"""

import classification
import function_approximation
import jax.numpy as jnp
import numpy as np
import pytest
from support.problems import scale_to_unit_range
from support.published_results import TABLE_1

import fuzzy_jax as fz

pytestmark = [pytest.mark.integration, pytest.mark.optimized]


def test_mean_rule_count_of_four_d_prime_trials_is_near_table_1(key):
    def run_trial(key, problem):
        return function_approximation.run_trial(key, fz.vq.ALGORITHMS["d'"], problem, 0, {"capacity": 12})

    frame = fz.sweep(
        run_trial, key, trials=4, problem=function_approximation.FUNCTION_INDICES, progress=False
    )
    assert (frame["status"] == fz.Status.CONVERGED).all()
    for problem, rule_counts in frame.groupby("problem")["n_rules"]:
        assert rule_counts.mean() == pytest.approx(TABLE_1["d'"][problem].n_rules, abs=2)


@pytest.mark.parametrize("name", ["iris", "wine"])
def test_two_rules_reach_five_percent_training_error(key, name):
    dataset = fz.datasets.load(name)
    x = scale_to_unit_range(jnp.asarray(dataset.x), jnp.ones(len(dataset.x), bool))
    config = classification.ALGORITHMS["d'"].replace(
        capacity=2, epochs=50_000, target_mse=0.01, stop_mse=0.01, backend="portable"
    )
    result = fz.vq.learn(key, x, dataset.labels / 2, config)
    assert result.status == fz.Status.CONVERGED
    predicted_labels = np.round(2 * np.asarray(result.predict(x))[:, 0]).clip(0, 2)
    assert np.mean(predicted_labels != dataset.labels) < 0.05
