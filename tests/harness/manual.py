"""The examples of the README and the docs."""

import re
import shlex
from dataclasses import dataclass

from harness.checkout import ROOT

DOCS = ROOT / "docs"
PAGES = {"README": ROOT / "README.md"} | {
    str(path.relative_to(DOCS).with_suffix("")): path for path in sorted(DOCS.rglob("*.md"))
}


@dataclass(frozen=True)
class Example:
    page: str  # as "steps" or "sources/mysql"
    language: str
    text: str

    def commands(self) -> list[list[str]]:
        """The arguments of each line that runs calve."""
        lines = re.findall(r"^(?:\$ |.*\| )?calve (.*)", self.text.replace("\\\n", ""), re.MULTILINE)
        return [shlex.split(line, comments=True) for line in lines] if self.language in ("", "sh") else []


def examples(page: str | None = None, language: str | None = None) -> list[Example]:
    found = [
        Example(name, *block)
        for name, path in PAGES.items()
        for block in re.findall(r"^ *```(\w*)\n(.*?)^ *```$", path.read_text(), re.MULTILINE | re.DOTALL)
    ]
    return [each for each in found if page in (None, each.page) and language in (None, each.language)]


def commands(page: str | None = None) -> list[list[str]]:
    return [command for example in examples(page) for command in example.commands()]
