"""The manual names every option, and its links lead somewhere."""

import re
from pathlib import Path

import typer

from casper_hw.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


def test_every_option_is_in_the_docs():
    written = set(re.findall(r"--[a-z-]+", " ".join(page.read_text() for page in PAGES)))
    lacking = [
        f"{name} {option.opts[0]}"
        for name, command in typer.main.get_command(app).commands.items()
        for option in command.params
        if option.opts[0].startswith("--") and not written & {*option.opts, *option.secondary_opts}
    ]
    assert lacking == []


def test_every_link_leads_to_a_file():
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
        if not (page.parent / target).exists()
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
