"""Redraw Figures 3, 4, 7, 8 and 10-12 of Ishibuchi and Nii's chapter. All the data are reconstructions."""

import argparse
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from support import options
from support.figures import create_figure

import fuzzy_jax as fz
from fuzzy_jax.core.intervals import add_intervals, multiply_intervals
from fuzzy_jax.core.mlp import apply_logistic
from fuzzy_jax.networks import Config, Fuzzy, Interval, learn_bounds

FIGURE_9_INPUTS = np.linspace(0, 1, 21)
FIGURE_9_LABELS = np.isin(np.arange(21), [6, 8, 9, 10, 11, 12, 14])
INPUT_GRID = np.linspace(0, 1, 1001)
CUT_LEVELS = np.linspace(0, 1, 51)
PANEL_TITLES = (
    "3: sum and product",
    "4: a logistic unit",
    "7: a fuzzy boundary",
    "8a: a curve",
    "8b: an interval",
    "10: possibility",
    "11: necessity",
    "12: their mean",
)


def plot_fuzzy_numbers(ax: Axes, cuts_by_label: dict[str, Interval]) -> None:
    """Draw each membership function from its cuts at CUT_LEVELS."""
    for label, cuts in cuts_by_label.items():
        ax.plot(np.r_[cuts.lower, cuts.upper[::-1]], np.r_[CUT_LEVELS, CUT_LEVELS[::-1]], label=label)
    ax.legend(fontsize=8)


def plot_arithmetic(ax: Axes) -> None:
    a = Fuzzy.of(1, 2, 3).cut(CUT_LEVELS)
    b = Fuzzy.of(2, 3, 4).cut(CUT_LEVELS)
    plot_fuzzy_numbers(
        ax, {"A": a, "B": b, "A + B": add_intervals(a, b), "A B": multiply_intervals(a, b, np)}
    )


def plot_logistic_unit(ax: Axes) -> None:
    net_input = Fuzzy.of(-2, 1, 3).cut(CUT_LEVELS)
    output = Interval._make(apply_logistic(endpoints, np) for endpoints in net_input)
    plot_fuzzy_numbers(ax, {"Net": net_input, "f(Net)": output})


def plot_fuzzy_boundary(ax: Axes, rng: np.random.Generator) -> None:
    x = rng.random((300, 2))
    is_above_boundary = x[:, 1] + 0.08 * rng.normal(size=300) > 0.5 + 0.2 * np.sin(6 * x[:, 0])
    labels = np.where(is_above_boundary, 1, 2)
    fz.plot.surface(fz.networks.fit_possibility(x, labels), x, labels, ax=ax)


def learn_bounds_on_grid(key: jax.Array, x: np.ndarray, y: np.ndarray, config: Config) -> Interval:
    """The outputs of the lower and the upper network on INPUT_GRID."""
    return Interval._make(np.squeeze(learn_bounds(key, x, y, config).predict(INPUT_GRID), -1))


def make_figure_8_data(rng: np.random.Generator, noise_scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    x = np.linspace(0, 1, 51)
    midline = 0.2 * np.sin(2 * np.pi * x) + 0.2 * x**2 + 0.3
    return x, midline + noise_scale * (0.1 * x**2 + 0.05) * rng.uniform(-1, 1, len(x))


def plot_interval_regression(
    ax: Axes, key: jax.Array, config: Config, rng: np.random.Generator, noise_scale: float
) -> None:
    x, y = make_figure_8_data(rng, noise_scale)
    bounds = learn_bounds_on_grid(key, x, y, config)
    ax.fill_between(INPUT_GRID, bounds.lower, bounds.upper, alpha=0.3)
    ax.plot(x, y, "k.")


def plot_and_print_area(
    ax: Axes, name: str, early_grades: Float[np.ndarray, " grid"], final_grades: Float[np.ndarray, " grid"]
) -> None:
    """The area is the range of inputs whose final grade is at least 0.5."""
    ax.plot(INPUT_GRID, early_grades, "--", INPUT_GRID, final_grades)
    ax.legend(["after a tenth", "at the end"], fontsize=8, loc="center left")
    area = INPUT_GRID[final_grades >= 0.5]
    extent = f"[{area[0]:.3f}, {area[-1]:.3f}]" if area.size else "empty"
    print(f"The {name} area: {extent}")


def plot_possibility_and_necessity(panels: Sequence[Axes], key: jax.Array, config: Config) -> None:
    possibility_ax, necessity_ax, mean_ax = panels
    # The first tenth of the run: with this half_life, omega decays as it does in the full run.
    early_config = config.replace(epochs=max(1, config.epochs // 10), half_life=1.0)
    early = learn_bounds_on_grid(key, FIGURE_9_INPUTS, FIGURE_9_LABELS, early_config)
    final = learn_bounds_on_grid(key, FIGURE_9_INPUTS, FIGURE_9_LABELS, config)
    plot_and_print_area(possibility_ax, "possibility", early.upper, final.upper)
    plot_and_print_area(necessity_ax, "necessity", early.lower, final.lower)
    mean_grades = (final.lower + final.upper) / 2
    mean_ax.plot(INPUT_GRID, mean_grades)
    mean_ax.fill_between(INPUT_GRID, 0, 1, where=abs(mean_grades - 0.5) < 0.25, color="0.85")
    colors = np.where(FIGURE_9_LABELS, "black", "white")
    for ax in panels:
        ax.scatter(FIGURE_9_INPUTS, FIGURE_9_LABELS, c=colors, edgecolors="black", zorder=3)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_figure_option(parser, default="fuzzy_boundaries.png")
    parser.add_argument("--quick", action="store_true", help="1,000 epochs, not 10,000")
    options.add_seed_option(parser)
    arguments = parser.parse_args(argv)
    key = jax.random.key(arguments.seed)
    rng = np.random.default_rng(arguments.seed)
    config = Config(epochs=1000 if arguments.quick else 10_000)

    figure = create_figure(15, 6.4)
    panels = list(figure.subplots(2, 4).flat)
    plot_arithmetic(panels[0])
    plot_logistic_unit(panels[1])
    plot_fuzzy_boundary(panels[2], rng)
    plot_interval_regression(panels[3], key, config, rng, noise_scale=0.1)
    plot_interval_regression(panels[4], key, config, rng, noise_scale=1.0)
    plot_possibility_and_necessity(panels[5:], key, config)
    for ax, title in zip(panels, PANEL_TITLES, strict=True):
        ax.set_title(f"Figure {title}", size=10)
    figure.savefig(arguments.figure, dpi=90)


if __name__ == "__main__":
    main()
