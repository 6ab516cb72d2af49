"""Writes docs/api.md from the docstrings: `python docs/make_api.py`."""

import dataclasses
import enum
import inspect
import itertools
import re
from pathlib import Path

import jaxnn
from jaxnn.interop import estimators

SECTIONS = {
    "greedy": "Greedy verbs, methods and solutions",
    "networks": "Networks and activations",
    "domains": "Domains and quadrature",
    "dictionaries": "Dictionaries",
    "problems": "Problems and norms",
    "equations": "Differential equations",
    "sampling": "Spectra and sampling",
    "training": "Training",
    "constructions": "Exact constructions",
    "analysis": "Norms, compression and rates",
    "interop": "Files, scikit-learn, ONNX and plots",
    "core": "Statuses and host functions",
}
EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


def public_objects():
    objects = vars(jaxnn) | {name: getattr(estimators, name) for name in estimators.__all__}
    return {
        name: value
        for name, value in sorted(objects.items(), key=lambda item: item[0].lower())
        if not name.startswith("_") and getattr(value, "__module__", "").startswith("jaxnn.")
    }


def signature(function):
    """The parameters and their defaults, without annotations or `self`."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return re.sub(r"<function ([\w.]+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def prose(docstring):
    fenced = lambda match: f"```pycon\n{match[0]}\n```"
    return EXAMPLE.sub(fenced, inspect.cleandoc(docstring or ""))


def members(cls, public):
    """A line for each documented method and property, unless a public base class lists it."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("jaxnn.")]
    listed_elsewhere = {kind for base in bases[1:] if base in public for kind in base.__mro__}
    found = {}
    for base in reversed(bases):
        if base not in listed_elsewhere:
            found |= vars(base)
    for name, member in found.items():
        function = getattr(member, "__func__", member)
        is_method = inspect.isfunction(function)
        if (is_method or isinstance(member, property)) and member.__doc__ and name[0] != "_":
            summary = " ".join(EXAMPLE.sub("", inspect.cleandoc(member.__doc__)).split())
            yield f"- `.{name}{signature(function) if is_method else ''}`: {summary}"


def entry(name, value, public):
    if isinstance(value, enum.EnumMeta):
        call, details = name, [", ".join(f"`{member.name}`" for member in value) + "."]
    elif inspect.isclass(value):
        has_no_call = inspect.isabstract(value) or issubclass(value, dict)
        call = name if has_no_call else name + signature(value)
        base = next((base for base in value.__mro__[1:] if base in public), None)
        facts = [f"Extends {link(base.__name__)}."] if base else []
        if dataclasses.is_dataclass(value) and dataclasses.fields(value):
            names = ", ".join(f"`{field.name}`" for field in dataclasses.fields(value))
            facts.append(f"Fields: {names}.")
        details = [" ".join(facts), "\n".join(members(value, public))]
    else:
        call, details = name + signature(value), []
    return filter(None, [f"### {name}", f"`{call}`", prose(value.__doc__), *details])


def link(name):
    return f"[`{name}`](#{name.lower()})"


def reference():
    objects = public_objects()
    public = [value for value in objects.values() if inspect.isclass(value)]
    folders = {folder: [] for folder in SECTIONS}
    for name, value in objects.items():
        folders[value.__module__.split(".")[1]].append(name)
    index, body = ["| area | names |", "|---|---|"], []
    for folder, names in folders.items():
        index.append(f"| {SECTIONS[folder]} | {', '.join(map(link, names))} |")
        entries = (entry(name, objects[name], public) for name in names)
        body += [f"## {SECTIONS[folder]}", *itertools.chain.from_iterable(entries)]
    note = "Every name is in `jaxnn`. `python docs/make_api.py` writes this page from docstrings."
    return "\n\n".join(["# API reference", note, "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
