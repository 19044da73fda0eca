"""Write what a release promises to keep: `python -m compatibility.snapshot CHECKOUT OUTPUT_DIRECTORY`.

Run it in tests/, with the released checkout first on PYTHONPATH. Never rewrite an existing snapshot.
"""

import dataclasses
import importlib
import inspect
import json
import re
import sys
from pathlib import Path

import numpy as np
from compatibility import scenarios

import fuzzy_jax as fz

# Documented on the manual's pages, but absent from the reference.
UNLISTED_NAMES = [
    "fz.lanes.CPU_COMPILER_OPTIONS",
    "fz.lanes.drawn_rows",
    "fz.lanes.keep_compilations",
    "fz.vq.ALGORITHMS",
    "fz.datasets.TABLES",
    "fz.networks.WORDS",
]
# Identifiers that the manual uses for something other than the member of that name.
HOMONYMS = {"bounds", "fitted", "gas", "parts"}


def resolve_name(dotted_name):
    if dotted_name.startswith("fuzzy_jax.estimators."):
        importlib.import_module("fuzzy_jax.estimators")
    value = fz
    for attribute in dotted_name.split(".")[1:]:
        value = getattr(value, attribute)
    return value


def describe_signature(function):
    """[name, kind, default] of each parameter. A default that is not a plain value is "..."."""
    entries = []
    for parameter in inspect.signature(function).parameters.values():
        is_plain = isinstance(parameter.default, str | int | float | tuple | None)
        default = "required" if parameter.default is parameter.empty else "..."
        entries.append(
            [parameter.name, parameter.kind.name, repr(parameter.default) if is_plain else default]
        )
    return entries


def list_members(cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    inherited = set(dir(tuple)) | set(dir(int))
    return sorted(name for name in {*dir(cls), *fields} - inherited if not name.startswith("_"))


def describe_api(checkout):
    """The reference's names with their signatures, and the class members that the manual shows as code."""
    pages = [checkout / "README.md", *sorted(checkout.glob("docs/*.md"))]
    manual = "\n".join(page.read_text("utf-8") for page in pages if page.name != "reference.md")
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    notebook = json.loads((checkout / "experiments" / "quickstart.ipynb").read_text("utf-8"))
    code += " ".join("".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code")
    identifiers = set(re.findall(r"\w+", code)) - HOMONYMS

    names = list(UNLISTED_NAMES)
    for section in (checkout / "docs" / "reference.md").read_text("utf-8").split("\n## ")[1:]:
        module = section.split("\n")[0]
        names += [f"{module}.{name}" for name in re.findall(r"^\| `(\w+)", section, re.MULTILINE)]

    api = {}
    for name in sorted(names):
        value = resolve_name(name)
        if not inspect.isclass(value):
            api[name] = {"signature": describe_signature(value)} if callable(value) else {}
            continue
        takes_keywords = name.endswith(("Config", "FuzzyRegressor", "FuzzyClassifier", "Interview"))
        api[name] = {"signature": describe_signature(value)} if takes_keywords else {}
        if hasattr(value, "_fields"):
            api[name]["fields"] = list(value._fields)
        members = {member: getattr(value, member, None) for member in list_members(value)}
        api[name]["members"] = {
            member: describe_signature(method) if inspect.isfunction(method) else None
            for member, method in members.items()
            if member in identifiers
        }
    return api


def extract_examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def write_json_lines(path, entries):
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def main(checkout, output_directory):
    (output_directory / "models").mkdir(parents=True)
    write_json_lines(output_directory / "api.json", describe_api(checkout))
    examples = {
        page.name: extract_examples(page) for page in [checkout / "README.md", *checkout.glob("docs/*.md")]
    }
    write_json_lines(
        output_directory / "examples.json", {name: code for name, code in sorted(examples.items()) if code}
    )

    predictions = {name: np.ravel(run()) for name, run in scenarios.LEARNER_RUNS.items()}
    for name, fit in scenarios.MODEL_FITS.items():
        model = fit()
        fz.save(model, output_directory / "models" / f"{name}.json")
        predictions[name] = scenarios.compute_predictions(name, model)
    predictions["sweep"] = scenarios.run_checkpointed_sweep(output_directory / "checkpoint")["mse"].to_numpy()
    write_json_lines(
        output_directory / "predictions.json", {name: row.tolist() for name, row in predictions.items()}
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
