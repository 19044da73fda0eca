"""The models that several benchmark cases use."""

from functools import cache
from typing import Any

import fuzzy_jax as fz
from support.workloads import make_borehole_classes, make_borehole_data, make_ripple_data, make_spring_signals

# Each is fitted in a separate process, so that the fit counts in no case's memory or compilations.
_SAVED_MODEL_FITS = {
    "rules": lambda: fz.fit_regressor(*make_borehole_data(2000, 9), n_rules=8, progress=False),
    "interval": lambda: fz.networks.fit_interval(*make_borehole_data(2000, 9)),
    "mlp": lambda: fz.expert.fit_fuzzy_mlp(*make_borehole_classes(2000, 9)),
    "fuzzy": lambda: fz.networks.fit_fuzzy(*make_borehole_classes(2000, 9), classify=True),
    "tree": lambda: fz.dynamics.fit_tree(*make_borehole_data(2000, 9)),
    "wavelets": lambda: fz.dynamics.fit_wavelets(*make_borehole_data(2000, 9)),
    "spring": lambda: identify_four_rules(*make_spring_signals(1000, 9)),
}


def identify_four_rules(u: Any, y: Any) -> Any:
    return fz.dynamics.identify(u, y, input_lags=2, output_lags=2, n_rules=4, progress=False)


def get_model_file_name(name: str) -> str:
    return f"{name}.json"


def fit_and_save_model(name: str) -> None:
    """Write the model `name` to the working directory."""
    fz.save(_SAVED_MODEL_FITS[name](), get_model_file_name(name))


@cache
def load_model(name: str) -> Any:
    return fz.load(get_model_file_name(name))


def make_estimator(class_name: str, **options: Any) -> Any:
    """Import `fuzzy_jax.estimators`, which a cold call counts, and make one of its classes."""
    from fuzzy_jax import estimators

    return getattr(estimators, class_name)(**options)


def make_grid_model(rule_count: int) -> fz.Model:
    """Linear rules on a square grid over the ripple data."""
    rules = fz.dynamics.grid_rules([(0, 1)] * 2, round(rule_count**0.5), order=1)
    return fz.Model.from_rules(rules, *make_ripple_data(2000, 0))


@cache
def make_satellite_rules() -> fz.Rules:
    return fz.dynamics.mean_value_rules(fz.dynamics.grid_rules([(-1, 1)] * 2, 5), [-1, -1.5])
