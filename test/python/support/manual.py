"""The manual's pages, and the programs in them."""

import re

from paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


def program_of(page):
    """A page's Python blocks are one program. Other lines are blank, so that the numbers hold."""
    parts = re.split(r"^```python\n(.*?)^```$", page.read_text("utf-8"), flags=re.S | re.M)
    lines = ("\n" + part if k % 2 else "\n" * part.count("\n") for k, part in enumerate(parts))
    return "".join(lines)


PROGRAMS = {page: program_of(page) for page in PAGES if program_of(page).strip()}
