"""Writes docs/commands.md and docs/api.md from the commands' help and the docstrings.

Run it after changing either: python .ci/reference.py
"""

import inspect
import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules, resolve_name

import typer

from agog.agents import AGENTS
from agog.cli import commands
from agog.rewards import REWARDS

DOCS = Path(__file__).parents[1] / "docs"
NOTE = "`python .ci/reference.py` writes this page from the source."
# A module stands for all that it exports.
PUBLIC = (
    *("agog", "agog.sb3:curious", "agog.torchrl"),
    *("agog.models.base:Model", "agog.iq", "agog.betting", "agog.powerplay", "agog.art"),
)
CONVENTIONS = """
- With `--json`, standard output is one JSON value and nothing else. A figure that does not exist is
  `null`. Progress and notes go to standard error.
- A `COUNT` may be written `2000000`, `2e6` or `2M`.
- The exit status is 0 when done, 1 when a target or a task was missed, 2 after a mistake, which
  gets a message and no traceback, and 130 after Ctrl-C.
"""
SECTION = re.compile(r"^(Args|Attributes):\n((?: {4}.*\n?)+)", re.MULTILINE)


def table(header, rows):
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in [header, *rows]]
    lines.insert(1, " | ".join(["---"] * len(header)))
    return "".join(f"| {line} |\n" for line in lines)


def parsers():
    """Each command's name and parser."""
    for module in iter_modules(commands.__path__):
        app = typer.Typer(add_completion=False)
        found = import_module(f"{commands.__name__}.{module.name}")
        app.command(cls=getattr(found, "Parser", None))(found.command)
        yield module.name, typer.main.get_command(app)


def option_row(option):
    if option.param_type_name == "argument":
        name = option.name.upper() + "..." * (option.nargs != 1)
    else:
        name = ", ".join(option.opts + option.secondary_opts)
        name += f" {option.metavar}" if option.metavar else ""
    text, _, default = option.help.removesuffix("]").partition("[default: ")
    if not default and option.default is not None and option.default is not False:
        default = str(option.default)
    return f"`{name}`", text.strip() if default else option.help, default


def settings_table(kind, names):
    def listing(name):
        settings = fields(resolve_name(names[name]).Settings)
        return " ".join(f"`{each.name}={str(each.default).lower()}`" for each in settings)

    return table((kind, "Settings and defaults"), [(f"`{name}`", listing(name)) for name in names])


def commands_page():
    parts = [f"# Commands\n\n{NOTE}\n{CONVENTIONS}"]
    for name, parser in parsers():
        rows = [option_row(option) for option in parser.params if option.name != "as_json"]
        parts += [f"## `agog {name}`\n\n{parser.help}\n", table(("", "Meaning", "Default"), rows)]
    parts += [
        "## Settings\n\nWrite `--set NAME=VALUE` for an agent's, and `--set reward.NAME=VALUE` for "
        "a reward's.\nAn agent may fit a default to the task.\n",
        settings_table("`--agent`", AGENTS),
        settings_table("`--reward`", REWARDS),
    ]
    return "\n".join(parts)


def call(name, function):
    """How to call a function, without its annotations."""
    if isinstance(function, property):
        return name
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    return f"{name}{inspect.Signature(bare)}"


def prose(thing):
    def entries(section):
        rows = re.findall(r"^ {4}([^:]+): (.*(?:\n {5,}.*)*)", section[2], re.MULTILINE)
        header = "Argument" if section[1] == "Args" else "Attribute", "Meaning"
        return table(header, [(f"`{name}`", " ".join(text.split())) for name, text in rows])

    return SECTION.sub(entries, inspect.cleandoc(thing.__doc__ or "")).rstrip() + "\n"


def entry(name, thing):
    yield f"## `{name}`\n"
    if not (inspect.isclass(thing) and issubclass(thing, Exception)):
        yield f"`{call(name.rpartition('.')[2], thing)}`\n"
    yield prose(thing)
    for method, member in vars(thing).items() if inspect.isclass(thing) else ():
        member = getattr(member, "__func__", member)
        is_code = inspect.isfunction(member) or isinstance(member, property)
        if is_code and member.__doc__ and (method == "__call__" or not method.startswith("_")):
            yield f"**`{call('.' + method, member)}`** {prose(member)}"


def api_page():
    parts = [f"# Python API\n\n{NOTE}\n"]
    for place in PUBLIC:
        path, _, only = place.partition(":")
        module = import_module(path)
        for name in [only] if only else module.__all__:
            if callable(thing := getattr(module, name)):
                parts += entry(f"{path}.{name}", thing)
    return "\n".join(parts)


PAGES = {DOCS / "commands.md": commands_page, DOCS / "api.md": api_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        page.write_text(write(), "utf-8")
