"""The fenced examples of the README and the docs."""

import re

from driving import REPOSITORY
from markdown_it import MarkdownIt

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
GUIDES = {"detector": REPOSITORY / "docs/from-10-to-11.md", "classifier": REPOSITORY / "docs/from-8-to-10.md"}
"""By the example that each moves."""
ON_A_GPU = "## 4. Check on a GPU"
_EXIT_CODES = {"breaks": 1, "incomplete": 3}


def blocks(page, language, before=None):
    text = page.read_text()
    tokens = MarkdownIt().parse(text.partition(before)[0] if before else text)
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


def examples(block):
    """Each command of a console block, with the lines of output that are shown for it."""
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M)


def shows(output, shown):
    """A shown line may end in three dots, which stand for the rest of it. Columns may be of any width."""
    return all(" ".join(text.split()).removesuffix("...") in " ".join(output.split()) for text in shown.splitlines())


def follow(user, text, **variables):
    """Do as a guide says: run its console commands in a shell, and add its TOML to the matrix file."""
    commands = 0
    for token in MarkdownIt().parse(text):
        if token.type == "fence" and token.info == "toml":
            user.write("trtcompat.toml", f"{(user.folder / 'trtcompat.toml').read_text()}\n{token.content}")
        for line, shown in examples(token.content) if token.type == "fence" and token.info == "console" else ():
            ended, commands = user(line, program=("sh", "-c"), **variables), commands + 1
            verdict = re.match(r"\w*", shown.splitlines()[-1] if shown else "")[0]
            assert (ended.code, shows(ended.output, shown)) == (_EXIT_CODES.get(verdict, 0), True), line
    assert commands


def as_test(page, depth, before=None):
    """A page's Python examples, in order, as one test for the matrix."""
    code = "\n".join(blocks(page, "python", before))
    return f"import pytest\n@pytest.mark.trt_depth({depth!r})\ndef test_examples():\n    exec({code!r}, {{}})\n"
