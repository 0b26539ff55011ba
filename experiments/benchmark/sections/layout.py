"""Figures as Markdown."""

from harness import Bench

NONE = "–"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    padded = (line + [NONE] * (len(header) - len(line)) for line in lines)
    return "\n".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |" for line in padded
    )


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def micros(seconds: float) -> str:
    return f"{number(seconds * 1e6)} µs"


def duration(seconds: float) -> str:
    return f"{number(seconds)} s"


def megabytes(size: float) -> str:
    return f"{round(size / 1e6):,} MB"


def times(ratio: float) -> str:
    return f"{number(ratio)}×"


def verdict(bench: Bench, target: str, met: bool) -> str:
    return f"{target}: {'not judged' if bench.quick else 'met' if met else '**missed**'}"
