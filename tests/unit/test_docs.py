"""The manual's commands are understood, and its links lead somewhere."""

import re
import shlex

import pytest

from rigscope.cli.main import parse_arguments
from tests.rig.processes import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_command_is_understood():
    blocks = (re.findall(r"(?s)```(?:sh|console)\n(.*?)```", page.read_text()) for page in PAGES)
    text = "".join(map("".join, blocks)).replace("\\\n", " ")
    commands = re.findall(r"(?m)^(?:\$ )?rigscope ([a-z].*?)(?: [>|&].*)?$", text)

    for command in commands:
        parse_arguments(shlex.split(command, comments=True))

    assert len(commands) > 30
