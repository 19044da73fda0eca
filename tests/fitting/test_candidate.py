import numpy as np
import pytest
from helpers import assert_close

from fuzzy_jax.fitting.candidate import Candidate
from fuzzy_jax.fitting.parameter_groups import ParameterKind, make_input_mask
from fuzzy_jax.models.evaluation import infer_on_host
from fuzzy_jax.training.layout import RuleLayout

LAYOUT = RuleLayout(capacity=3, n_inputs=3, n_outputs=2, order=1, rotated_inputs=(0, 1, 2))


@pytest.fixture
def candidate(rng):
    return Candidate(
        layout=LAYOUT,
        vector=rng.normal(size=LAYOUT.size),
        free=np.ones(LAYOUT.size, bool),
        prior_mean=np.zeros(LAYOUT.size),
        group_precisions=np.ones((len(ParameterKind), 3)),
        noise_precision=np.ones(2),
    )


def test_select_rules_indexes_every_rule_array(candidate):
    rule_indices = np.array([2, 0, 2, 1])
    expected = [array[rule_indices] for array in candidate.rules]
    assert_close(list(candidate.select_rules(rule_indices).rules), expected, 0)


@pytest.mark.parametrize("input_index", range(3))
def test_pruned_input_does_not_affect_outputs(candidate, rng, input_index):
    pruned = candidate.keep_parameters(~make_input_mask(LAYOUT, np.array([input_index])))
    x = rng.normal(size=(3, 20))
    expected = infer_on_host(pruned.rules, x).outputs
    for shifted_index, shift in enumerate(np.eye(3)):
        outputs = infer_on_host(pruned.rules, x + shift[:, None]).outputs
        assert np.allclose(outputs, expected) == (shifted_index == input_index)
