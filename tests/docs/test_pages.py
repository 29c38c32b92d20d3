"""The manual's links lead somewhere, and its lists of messages and variables match the code."""

import re
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
DOCS = REPOSITORY / "docs"
PAGES = sorted([*REPOSITORY.glob("*.md"), REPOSITORY / "wheels/README.md", *DOCS.rglob("*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as the file that it names and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.fixture(scope="module")
def code():
    """The product's sources, with adjacent string literals joined."""
    files = [
        file
        for folder in ("runtime", "packager", "kernels/ops", "wheels")
        for file in (REPOSITORY / folder).rglob("*")
        if file.suffix in (".cpp", ".hpp", ".py")
    ]
    return re.sub(r'"\s*\n\s*f?"', "", "\n".join(file.read_text() for file in files))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_names_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {file for file, _ in links(index)} == {index}


def test_there_is_one_pip_line():
    text = "\n".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    lines = re.findall(r"pip install (?:[-\w]+ )*'?cubinet\b[^#`\n]*", text)
    assert {line.strip() for line in lines} == {
        "pip install --no-index --find-links dist 'cubinet[cu13]'"
    }


def test_troubleshooting_quotes_real_messages(code):
    messages = re.findall(r"^\| `(.*?)` \|", prose(DOCS / "guides/troubleshooting.md"), flags=re.M)
    assert messages
    assert [text for each in messages for text in each.split(" ... ") if text not in code] == []


def test_the_list_of_variables_is_complete(code):
    listed = re.findall(r"`(CUBINET_\w+)`", prose(DOCS / "reference/environment.md"))
    assert set(listed) == set(re.findall(r'"(CUBINET_[A-Z_]+)"', code))
