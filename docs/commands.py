"""A Zensical macro that puts each command's own help into the command reference."""

from typer.main import get_command
from typer.testing import CliRunner

from polytangle.cli.commands import app


def section(name):
    text = CliRunner().invoke(app, [name, "--help"], prog_name="polytangle").output
    return f"### {name}\n\n```text\n{text}```"


def define_env(env):
    env.variables["options"] = "\n\n".join(map(section, get_command(app).commands))
