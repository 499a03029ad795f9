"""The results of a run as Markdown."""

from statistics import geometric_mean

from formatting import figure, table
from results import Results, Row
from systems import LIMIT, OWN, OWN_AVX2, SYSTEMS


def _times(results: Results) -> str:
    def cell(row: Row, system: str) -> str:
        if system in row.errors and system not in row.seconds:
            return "failed"
        return figure(row.seconds.get(system), unit=1e-3)

    return table(
        ["program, ms", *(SYSTEMS[system].title for system in results.systems)],
        (
            [name, *(cell(row, system) for system in results.systems)]
            for name, row in results.rows.items()
        ),
    )


def _standing(row: Row) -> dict[str, str]:
    best = row.best_peer()
    return {
        "best peer": SYSTEMS[best].title if best else "-",
        "speed-up over it": figure(row.ratio(best)),
        "time / memory limit": figure(row.ratio(OWN, LIMIT)),
        "AVX2 speed-up over NumPy": figure(row.ratio("numpy", OWN_AVX2)),
        "first call, ms": figure(row.first_seconds, 2, 1e-3),
        "cached first call, ms": figure(row.cached_seconds, 2, 1e-3),
        "temporaries, MB": "-" if row.extra_bytes is None else f"{row.extra_bytes / 1e6:.1f}",
    }


def markdown(results: Results) -> str:
    rows = results.rows
    parts = [_times(results)]
    if OWN in results.systems:
        lines = ([name, *_standing(row).values()] for name, row in rows.items())
        parts.append(table(["program", *_standing(Row())], lines))
    if speed_ups := [ratio for row in rows.values() if (ratio := row.ratio(row.best_peer()))]:
        mean = figure(geometric_mean(speed_ups))
        parts.append(f"Geometric mean of the speed-ups over the best peer: {mean}.")
    parts.append(results.setting)
    problems = [f"- {SYSTEMS[system].title}: not available here" for system in results.missing]
    problems += [
        f"- {SYSTEMS[system].title}, {name}: {error}"
        for name, row in rows.items()
        for system, error in row.errors.items()
    ]
    if problems:
        parts.append("\n".join(["Skipped:", "", *problems]))
    return "\n\n".join(parts)
