"""A MkDocs hook that puts each command's own help into the command reference."""

from typer.main import get_command
from typer.testing import CliRunner

from polytangle.cli.commands import app


def on_page_markdown(markdown, **context):
    if "<!-- options -->" not in markdown:
        return markdown
    sections = []
    for name in get_command(app).commands:
        text = CliRunner().invoke(app, [name, "--help"], prog_name="polytangle").output
        sections.append(f"### {name}\n\n```text\n{text}```")
    return markdown.replace("<!-- options -->", "\n\n".join(sections))
