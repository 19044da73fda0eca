"""Identification of dynamic systems, and their simulation."""

from dataclasses import replace
from functools import cache
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pytest
from helpers import ROOT, compute_rmse
from jax.tree_util import Partial
from matplotlib.figure import Figure

import fuzzy_jax as fz
from fuzzy_jax.dynamics import fit_wavelets, identification, identify, plants
from fuzzy_jax.dynamics.lags import Lags
from fuzzy_jax.dynamics.signals import detect_saturation_limits
from fuzzy_jax.dynamics.simulation import Recurrence, compute_sensitivities, simulate_segment
from fuzzy_jax.formats.json_format import dump_model, parse_model
from fuzzy_jax.tables import DataError

# The same lags everywhere, so that the fits share their compiled programs.
LAGS = {"input_lags": 1, "output_lags": 2}
Y_OFFSET = 1.8e9
ACTUATOR_PATH = ROOT.parent / "shared" / "data" / "series" / "hydraulic_actuator.csv"


def make_record(rng, row_count=400, noise=0.03):
    u = rng.uniform(-2, 2, row_count)
    y = np.zeros(row_count)
    for step in range(2, row_count):
        y[step] = 0.9 * y[step - 1] - 0.3 * y[step - 2] + np.tanh(2 * u[step - 1])
    return u, y + noise * rng.normal(size=row_count)


def convert_input_units(u):
    return 1e6 + 1e3 * u


@cache
def identify_in_large_units():
    u, y = make_record(np.random.default_rng(1))
    # These sizes share one capacity. Each larger one would compile three more programs.
    with mock.patch.dict(identification._CANDIDATE_SIZES, rules=(1, 2, 4)):
        return identify(convert_input_units(u), Y_OFFSET + y, **LAGS, progress=False)


def load_format_1_model(kind):
    return fz.load(ROOT / "tests" / "formats" / "files" / f"1_identified_{kind}.json")


@pytest.mark.integration
def test_selected_rules_simulate_new_inputs_in_large_units_and_beat_linear_model(rng):
    model = identify_in_large_units()
    u, y = make_record(rng, noise=0)
    u = convert_input_units(u)
    simulated = parse_model(dump_model(model)).simulate(u, Y_OFFSET + y[:5])
    assert (simulated[:5] == Y_OFFSET + y[:5]).all()
    assert compute_rmse(simulated - Y_OFFSET, y) < 0.05
    mse_by_size = dict(model.history)
    assert mse_by_size[1] > 20 * min(mse_by_size.values())
    assert "u[t-1] is" in str(model)
    assert len(fz.plot.simulation(model, u, Y_OFFSET + y, ax=Figure().subplots()).lines) == 2


@pytest.mark.integration
def test_simulation_equals_one_step_prediction_on_simulated_outputs(rng):
    model = identify_in_large_units()
    u = convert_input_units(make_record(rng)[0])
    simulated = model.simulate(u, [Y_OFFSET] * 2)
    np.testing.assert_allclose(model.predict(u, simulated) - Y_OFFSET, simulated - Y_OFFSET, atol=1e-4)


def test_sensitivities_match_autodiff_of_simulation(rng):
    recurrence = Recurrence(Partial(lambda vector, x: jnp.tanh(vector.reshape(2, 5) @ x)), (1, 3))
    vector = rng.normal(size=10) / 2
    history = rng.normal(size=(3, 2))
    exogenous = rng.normal(size=(20, 1))
    expected, _ = jax.jit(jax.jacfwd(simulate_segment, 1))(recurrence, vector, history, exogenous)
    _, sensitivities = jax.jit(compute_sensitivities)(recurrence, vector, history, exogenous)
    np.testing.assert_allclose(sensitivities, expected, atol=1e-4)


@pytest.mark.integration
def test_refinement_removes_output_noise_bias_with_several_signals(rng):
    u = rng.normal(size=(600, 2))
    y = np.zeros((600, 2))
    for step in range(3, 600):
        y[step, 0] = 0.9 * y[step - 1, 0] + u[step, 0]
        y[step, 1] = 0.5 * y[step - 1, 1] + 0.3 * y[step - 1, 0] + u[step - 3, 1]
    inputs = pandas.DataFrame(u, columns=["a", "b"])
    outputs = pandas.DataFrame(y + rng.normal(size=y.shape), columns=["p", "q"])

    def compute_simulation_rmse(refine):
        model = identify(inputs, outputs, input_lags=[0, 3], output_lags=1, model="linear", refine=refine)
        return compute_rmse(model.simulate(inputs[["b", "a"]], y[:3]), y)

    assert compute_simulation_rmse(refine=True) < 0.6 * compute_simulation_rmse(refine=False)


@pytest.mark.integration
@pytest.mark.parametrize(("kind", "size"), [("tree", 4), ("wavelets", 8)])
def test_trees_and_wavelets_identify_and_save(kind, size, rng):
    model = identify(*make_record(rng), **LAGS, model=kind, n_rules=size, progress=False)
    u, y = make_record(rng, noise=0)
    assert compute_rmse(parse_model(dump_model(model)).simulate(u, y[:2]), y) < 0.25


@pytest.mark.integration
def test_series_without_inputs_is_simulated():
    series = plants.mackey_glass(900)[100:]
    model = identify(None, series[:600], output_lags=[1, 2, 17, 18], n_rules=4, progress=False)
    assert compute_rmse(model.simulate(None, series[600:650], steps=150), series[600:750]) < 0.05


@pytest.mark.integration
def test_detected_saturation_clips_simulation(rng):
    u = np.sin(np.arange(400) / 12) + 0.1 * rng.normal(size=400)
    model = identify(u, np.minimum(u, 0.3), input_lags=[0], output_lags=0, model="linear")
    assert model.limits.tolist() == [[-np.inf], [0.3]]
    np.testing.assert_allclose(model.simulate([-1, 0, 5], []), [-1, 0, 0.3], atol=0.01)


def test_plateau_under_constant_input_is_not_saturation():
    u = np.repeat([0.0, 1] * 5, 40)[:, None]
    assert np.isinf(detect_saturation_limits(u, np.roll(u, 1), depth=1)).all()


@pytest.mark.integration
def test_unstable_simulation_raises(rng):
    model = identify(*make_record(rng), **LAGS, model="linear")
    rules = model.static.scaled_rules
    unstable_static = replace(model.static, scaled_rules=rules._replace(consequents=3 * rules.consequents))
    with pytest.raises(ValueError, match=r"unstable: by row \d+"):
        replace(model, static=unstable_static).simulate(np.ones(400), [0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: identify(np.ones(50), np.ones(49)), "u has 50 rows but y has 49"),
        (lambda: identify(np.ones(9), np.ones(9)), "too short: these lags need at least 17 rows"),
        (
            lambda: identify(np.ones(50), np.ones(50), output_lags=[0]),
            "output_lags must be a whole number from 1",
        ),
        (lambda: load_format_1_model("rules").simulate(np.ones(50), [1]), "y_start needs at least 2 rows"),
        (lambda: load_format_1_model("rules").simulate(np.ones((50, 2)), [1, 1]), "u has 2 columns"),
        (
            lambda: replace(load_format_1_model("rules"), limits=np.zeros(2)),
            r"limits must have shape \(2, 1\); got \(2,\)",
        ),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_missing_sample_raises_data_error():
    with pytest.raises(DataError, match="Signal 'y', row 1 is empty or NaN") as raised:
        identify(np.ones(50), [1, None] * 25)
    assert (raised.value.code, raised.value.column, raised.value.row_index) == ("missing_signal", "y", 1)


def test_uneven_time_index_raises_data_error():
    times = pandas.date_range("2026-01-01", periods=51, freq="s").delete(20)
    with pytest.raises(DataError, match="row 20 has a gap or goes back") as raised:
        identify(None, pandas.Series(np.ones(50), times))
    assert (raised.value.code, raised.value.row_index) == ("uneven_times", 20)


@pytest.mark.parametrize("kind", ["rules", "tree", "wavelets"])
def test_format_1_files_load_and_simulate(kind, rng):
    u, y = make_record(rng, noise=0)
    assert compute_rmse(load_format_1_model(kind).simulate(u, y[:2]), y) < 0.5


@pytest.mark.skipif(not ACTUATOR_PATH.exists(), reason="needs the hydraulic actuator's record")
@pytest.mark.parametrize("selector", ["residual", "orthogonal", "backward"])
def test_eight_unrefined_wavelets_simulate_actuator(selector):
    u, y = pandas.read_csv(ACTUATOR_PATH).to_numpy().T
    regressors = Lags(inputs=(1, 2), outputs=(1, 2, 3)).build_regressors(u[:512, None], y[:512, None])
    network = fit_wavelets(regressors, y[3:512], 8, selector=selector, refine=False)
    simulated = y.copy()
    for step in range(515, 1024):
        row = np.r_[simulated[step - 3 : step][::-1], u[step - 2 : step][::-1]]
        simulated[step] = network.predict(row)[0]
    assert compute_rmse(simulated[515:], y[515:]) < 0.75
