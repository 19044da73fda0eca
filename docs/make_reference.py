"""Write docs/reference.md from the public names' signatures and docstrings."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import fuzzy_jax as fz
import fuzzy_jax.estimators

PAGE = Path(__file__).with_name("reference.md")
HEADING = "# Reference\n\nMade by `python docs/make_reference.py`. `help(name)` describes the arguments."
INTERNAL_PACKAGES = ("lanes", "sweeps")


def _simplify_parameter(parameter: inspect.Parameter) -> inspect.Parameter:
    """Without its annotation, and with "..." for a default that is not a plain value."""
    is_plain = parameter.default is parameter.empty or isinstance(
        parameter.default, str | int | float | tuple | None
    )
    return parameter.replace(annotation=parameter.empty, default=parameter.default if is_plain else ...)


def _format_signature(name: str, function: Callable) -> str:
    parameters = [
        _simplify_parameter(parameter) for parameter in inspect.signature(function).parameters.values()
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")


def _format_row(name: str, value: Callable) -> str:
    """A class shows no signature: users get it from a function, or set the fields that its page lists."""
    summary = " ".join(inspect.cleandoc(value.__doc__ or "").split("\n\n")[0].split())
    label = name if inspect.isclass(value) else _format_signature(name, value)
    return f"| `{label}` | {summary.replace('|', '&#124;')} |"


def _list_public_names(module: ModuleType) -> list[str]:
    return getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", "") == module.__name__
    ]


def _format_sections(title: str, module: ModuleType) -> Iterator[str]:
    members = {name: getattr(module, name) for name in sorted(_list_public_names(module))}
    rows = [_format_row(name, value) for name, value in members.items() if callable(value)]
    yield "\n".join([f"## {title}", "", "| Name | Summary |", "|---|---|", *rows])
    for name, value in members.items():
        if inspect.ismodule(value) and name not in INTERNAL_PACKAGES:
            yield from _format_sections(f"{title}.{name}", value)


def format_page() -> str:
    sections = [*_format_sections("fz", fz), *_format_sections("fuzzy_jax.estimators", fuzzy_jax.estimators)]
    return "\n\n".join([HEADING, *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page(), encoding="utf-8")
