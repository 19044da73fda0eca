"""Chapter 8's wavelet network: a linear part and radial Mexican hats, optionally added to expert rules."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from fuzzy_jax.core import checks
from fuzzy_jax.core.architectures import BatchedArchitecture
from fuzzy_jax.core.flattening import flatten_arrays, split_vector
from fuzzy_jax.core.formatting import format_count, format_suggestion
from fuzzy_jax.core.linear import add_intercept_column
from fuzzy_jax.core.padding import compute_capacity, pad_axis
from fuzzy_jax.core.scaling import Scaler
from fuzzy_jax.core.types import AnyArray
from fuzzy_jax.dynamics.flat_model import FlatModel
from fuzzy_jax.linguistic import System, infer
from fuzzy_jax.models import FittedModel
from fuzzy_jax.tables import RegressionTarget, Schema
from fuzzy_jax.training.marquardt import GaussianPrior

_MIN_CAPACITY = 8


class WaveletParameters(NamedTuple):
    centers: AnyArray  # (wavelets, features)
    scales: AnyArray  # (wavelets, features)
    weights: AnyArray  # (wavelets, outputs)
    linear: AnyArray  # (1 + features, outputs)


def evaluate_wavelets(centers: AnyArray, scales: AnyArray, x: AnyArray, xp: ModuleType = np) -> AnyArray:
    """(rows, wavelets): the Mexican hats (d - r^2) exp(-r^2 / 2) at `x`, (rows, d features)."""
    squared_radii = xp.sum(((x[:, None] - centers[None]) / scales[None]) ** 2, axis=2)
    return (x.shape[1] - squared_radii) * xp.exp(-squared_radii / 2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class WaveletArchitecture(BatchedArchitecture[WaveletParameters]):
    """A weighted sum of wavelets, plus a linear function."""

    def apply_rows(self, parameters: WaveletParameters, x: AnyArray, xp: ModuleType) -> AnyArray:
        centers, scales, weights, linear = parameters
        return evaluate_wavelets(centers, scales, x, xp) @ weights + add_intercept_column(x, xp) @ linear

    def count_elements_per_row(self, parameters: WaveletParameters) -> int:
        return parameters.centers.size


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PriorWaveletArchitecture(WaveletArchitecture):
    """The same, added to a fixed rule base. A missing input drops out of that rule base's clauses.

    Attributes:
        system: the expert's rules, in the user's units.
        feature_indices: (system inputs,): the features that they read.
        input_scaler, output_scaler: of all the network's features, and of its outputs.
    """

    system: System
    feature_indices: AnyArray
    input_scaler: Scaler
    output_scaler: Scaler

    handles_missing: ClassVar[bool] = True

    def compute_prior_outputs(self, values: AnyArray, xp: ModuleType = np) -> AnyArray:
        """(outputs, rows), scaled, at `values`, (features, rows) in the user's units."""
        system_inputs = values[self.feature_indices]
        if xp is np:
            outputs = self.system.compute_outputs(system_inputs)
        else:
            outputs = jnp.atleast_2d(infer(self.system, system_inputs.T).T)
        return self.output_scaler.transform(outputs)

    def apply_rows(self, parameters: WaveletParameters, x: AnyArray, xp: ModuleType) -> AnyArray:
        wavelet_outputs = super().apply_rows(parameters, xp.where(xp.isnan(x), 0, x), xp)
        return wavelet_outputs + self.compute_prior_outputs(self.input_scaler.inverse_transform(x.T), xp).T


def make_prior_architecture(
    prior: System, schema: Schema, target: RegressionTarget
) -> PriorWaveletArchitecture:
    """Raises `ValueError` unless `prior` reads features of `schema` and has as many outputs as `target`."""
    features = schema.features
    for name in prior.schema.names:
        if name not in features:
            raise ValueError(
                f"prior reads {name!r}, which is not an input; {format_suggestion(name, features)}"
            )
    checks.require(
        len(prior.target.names) == len(target.names),
        f"prior must have {format_count(len(target.names), 'output')}; got {len(prior.target.names)}.",
    )
    feature_indices = np.array([features.index(name) for name in prior.schema.names])
    return PriorWaveletArchitecture(prior, feature_indices, schema.scaler, target.scaler)


def _unflatten_parameters(initial_scales: AnyArray, vector: AnyArray, xp: ModuleType) -> WaveletParameters:
    """In place of a wavelet's scales, `vector` holds the logarithm of one factor on its `initial_scales`."""
    capacity, feature_count = initial_scales.shape
    output_count = (len(vector) - capacity * (feature_count + 1)) // (capacity + 1 + feature_count)
    centers, log_factors, weights, linear = split_vector(
        vector,
        initial_scales.shape,
        (capacity, 1),
        (capacity, output_count),
        (1 + feature_count, output_count),
    )
    return WaveletParameters(centers, initial_scales * xp.exp(log_factors), weights, linear)


def _apply_flat_network(
    architecture: WaveletArchitecture, initial_scales: Array, vector: Array, x: Array
) -> Array:
    return architecture.apply(_unflatten_parameters(initial_scales, vector, jnp), x)


@dataclass(frozen=True, eq=False, repr=False)
class WaveletNetwork(FittedModel):
    """A linear part and radial Mexican hats, as `fit_wavelets` returns them.

    The parameters are on scaled features and outputs. A missing input takes its training mean.

    Attributes:
        centers, scales: (wavelets, features).
        weights: (wavelets, outputs).
        linear: (1 + features, outputs), the intercept first.
        prior: an expert's rules, whose outputs are added; or None.
        schema: the input columns and their scaling.
        target: the output names and scaling.
    """

    centers: np.ndarray
    scales: np.ndarray
    weights: np.ndarray
    linear: np.ndarray
    prior: System | None
    schema: Schema
    target: RegressionTarget

    def __post_init__(self) -> None:
        wavelet_count = len(self.centers)
        feature_count = len(self.schema.offsets)
        output_count = len(self.target.names)
        checks.check_finite_fields(
            self,
            centers=(wavelet_count, feature_count),
            scales=(wavelet_count, feature_count),
            weights=(wavelet_count, output_count),
            linear=(1 + feature_count, output_count),
        )
        checks.require((self.scales > 0).all(), "scales must be positive.")
        _ = self.architecture  # Building it validates the prior.

    @cached_property
    def architecture(self) -> WaveletArchitecture:
        """The network's function, which includes `prior`."""
        if self.prior is None:
            return WaveletArchitecture()
        return make_prior_architecture(self.prior, self.schema, self.target)

    @cached_property
    def parameters(self) -> WaveletParameters:
        """`centers`, `scales`, `weights` and `linear`."""
        return WaveletParameters(self.centers, self.scales, self.weights, self.linear)

    @cached_property
    def without_prior(self) -> "WaveletNetwork":
        """The linear part and the wavelets alone."""
        return replace(self, prior=None)

    def compute_outputs(self, values: np.ndarray) -> np.ndarray:
        if not isinstance(self.architecture, PriorWaveletArchitecture):
            return super().compute_outputs(values)
        # The prior gets the exact values: scaling and unscaling can round one across a term's vertical edge.
        return self.without_prior.compute_outputs(values) + self.architecture.compute_prior_outputs(values)

    def to_flat_model(self) -> FlatModel:
        """The Gaussian prior is centred on the current parameters. Padding wavelets have weights of zero."""
        wavelet_count = len(self.centers)
        capacity = compute_capacity(wavelet_count, _MIN_CAPACITY)
        initial_scales = pad_axis(self.scales, capacity, fill=1)
        log_factors = np.zeros((wavelet_count, 1))
        sections = [self.centers, log_factors, self.weights]
        vector = flatten_arrays(*(pad_axis(section, capacity) for section in sections), self.linear)
        free = flatten_arrays(
            *(pad_axis(np.ones_like(section, bool), capacity) for section in sections),
            np.ones_like(self.linear, bool),
        )

        def build_model(vector: np.ndarray) -> WaveletNetwork:
            *padded_arrays, linear = _unflatten_parameters(initial_scales, vector, np)
            centers, scales, weights = (array[:wavelet_count] for array in padded_arrays)
            return replace(self, centers=centers, scales=scales, weights=weights, linear=linear)

        function = Partial(_apply_flat_network, self.architecture, initial_scales)
        return FlatModel(function, vector, GaussianPrior(free, vector, np.ones(len(vector))), build_model)

    def format_heading(self) -> str:
        wavelets = format_count(len(self.centers), "wavelet")
        return f"A linear part and {wavelets} for {', '.join(self.target.names)}"

    def __str__(self) -> str:
        heading = super().__str__()
        return heading if self.prior is None else f"{heading}, added to {self.prior}"
