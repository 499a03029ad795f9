"""The tour's excerpts are what the compiler writes."""

import platform
import re

import pytest
from manual import PROGRAMS
from paths import ROOT

TOUR = ROOT / "docs/compiler/tour.md"
EXCERPTS = re.findall(r"^```\w+ stage=(\w+)\n(.*?)^```$", TOUR.read_text("utf-8"), re.S | re.M)


def lines_of(text):
    """Without indentation, and without the numbers that tell values and registers apart."""
    text = re.sub(
        r"(%(?!c\d+\b)(?:[a-z]*|\w+_)|#map)\d+\b", lambda found: found[1].rstrip("_"), text
    )
    return [" ".join(line.split()) for line in text.splitlines()]


def is_excerpt(excerpt, text):
    """`...` stands for any lines if it is a line itself, and else for a part of one."""
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in lines_of(excerpt)
    )
    return re.search(f"^{pattern}", "\n".join([*lines_of(text), ""]), re.M) is not None


def test_an_excerpt_must_have_its_lines_in_order():
    text = "%1 = a %arg0\n  %2 = b %1 : f32\n%3 = c %c8"
    assert is_excerpt("%7 = a %arg1\n...\n%8 = c ...", text)
    for wrong in (
        "%1 = a %arg0\n%3 = c ...",
        "%3 = c ...\n...\n%1 = a ...",
        "... : f64",
        "... %c9",
    ):
        assert not is_excerpt(wrong, text)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the tour shows AVX2")
def test_the_excerpts_are_current(monkeypatch):
    names = {}
    exec(PROGRAMS[TOUR], names)
    monkeypatch.setenv("LINFUSE_CPU", "x86-64-v3")
    stages = "linalg fused scheduled vector llvm asm gpu plan ptx".split()
    assert list(dict(EXCERPTS)) == stages
    for stage, excerpt in EXCERPTS:
        lowered = names["lowered" if stages.index(stage) < stages.index("gpu") else "on_gpu"]
        assert is_excerpt(excerpt, lowered.ir(stage)), f"{stage}:\n{excerpt}"
