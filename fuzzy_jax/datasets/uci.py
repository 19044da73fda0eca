"""The paper's four classification tables, bundled. `tables/SOURCES.md` credits their authors."""

from importlib import resources
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from fuzzy_jax.core.options import validate_choice
from fuzzy_jax.core.types import Table

TABLES = ("iris", "wine", "bcw", "sonar")


class Dataset(NamedTuple):
    """A classification table.

    Attributes:
        x: (rows, inputs), in the source's units.
        labels: (rows,), indices into `classes`.
        inputs: the names of the columns of `x`.
        classes: the class names, in alphabetical order.
    """

    x: Float[np.ndarray, "rows inputs"]
    labels: Int[np.ndarray, " rows"]
    inputs: tuple[str, ...]
    classes: tuple[str, ...]

    def frames(self) -> tuple[Table, Table]:
        """Convert the table to pandas.

        Returns:
            The inputs as a data frame, and each row's class name as a series.
        """
        import pandas  # An optional dependency.

        labels = pandas.Series(np.array(self.classes)[self.labels], name="class")
        return pandas.DataFrame(self.x, columns=list(self.inputs)), labels


def load(name: str) -> Dataset:
    """Read a bundled table.

    Args:
        name: one of `TABLES`.

    Returns:
        The table.

    Raises:
        ValueError: `name` is not in `TABLES`.

    Example:
        >>> load("iris").x.shape
        (150, 4)
    """
    validate_choice(name, "name", TABLES)
    path = resources.files("fuzzy_jax.datasets") / "tables" / f"{name}.csv"
    with path.open(encoding="utf-8") as file:
        cells = np.loadtxt(file, dtype=str, delimiter=",")
    input_names = tuple(cells[0, :-1].tolist())
    rows = cells[1:]
    classes, labels = np.unique(rows[:, -1], return_inverse=True)
    return Dataset(rows[:, :-1].astype(float), labels, input_names, tuple(classes.tolist()))
