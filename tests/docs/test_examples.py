"""Runs the examples of the README and the manual, each page in order in an empty folder.

A `python` block is run, and an `output` block after it is what it must print. In a `console` block
each `$` command is run, and the lines under it are what it must print. `...` matches anything.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import pystore as ps

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*<<'EOF'\n(?:.*\n)*?EOF|(?:.*\\\n)*.*)\n", re.MULTILINE)


def blocks(page):
    text = page.read_text()
    return [
        (match[1], match[2], text.count("\n", 0, match.start(2))) for match in BLOCK.finditer(text)
    ]


def assert_printed(expected, printed, where):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    same = doctest.OutputChecker().check_output(expected, printed, flags)
    assert same, f"{where} printed:\n{printed}"


def run_commands(block):
    _, *parts = COMMAND.split(block)
    assert parts, "a console block needs a command"
    for command, expected in zip(parts[::2], parts[1::2], strict=True):
        define = f'pystore() {{ {shlex.quote(sys.executable)} -m pystore "$@"; }}\n'
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", define + command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
        )
        assert_printed(expected, done.stdout, command)
        assert (done.returncode != 0) == ("error: " in expected), command


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(kind in ("python", "console") for kind, *_ in blocks(page))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    printed = ""
    try:
        for kind, block, line in blocks(page):
            if kind == "python":
                # The blank lines make a traceback point into the page.
                exec(compile("\n" * line + block, str(page), "exec"), names)
                printed = capsys.readouterr().out
            elif kind == "output":
                assert_printed(block, printed, f"the code above line {line}")
            elif kind == "console":
                run_commands(block)
    finally:
        for value in names.values():
            if isinstance(value, ps.Database):
                value.close()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {ROOT / file for file, _ in links(PAGES[0])}
