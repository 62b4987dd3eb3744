"""The fenced examples of the README and the docs."""

from driving import REPOSITORY
from markdown_it import MarkdownIt

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, language, before=None):
    text = page.read_text()
    tokens = MarkdownIt().parse(text.partition(before)[0] if before else text)
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


def as_test(page, depth, before=None):
    """A page's Python examples, in order, as one test for the matrix."""
    code = "\n".join(blocks(page, "python", before))
    return f"import pytest\n@pytest.mark.trt_depth({depth!r})\ndef test_examples():\n    exec({code!r}, {{}})\n"
