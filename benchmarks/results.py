"""What a run of the benchmarks found, and its form as JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from systems import OWN, PEERS


@dataclass
class Row:
    seconds: dict[str, float] = field(default_factory=dict)
    """For each system that ran the program."""
    errors: dict[str, str] = field(default_factory=dict)
    first_seconds: float | None = None
    cached_seconds: float | None = None
    extra_bytes: int | None = None
    """The most that a call of linfuse has allocated at once, beyond its result."""

    def best_peer(self) -> str | None:
        ran = [peer for peer in PEERS if peer in self.seconds]
        return min(ran, key=self.seconds.__getitem__, default=None)

    def ratio(self, system: str | None, base: str = OWN) -> float | None:
        """How many times as long `system` takes as `base`, if both ran."""
        if system is None or not {system, base} <= self.seconds.keys():
            return None
        return self.seconds[system] / self.seconds[base]


@dataclass
class Results:
    setting: str
    """The machine, the versions and the options."""
    systems: list[str]
    missing: list[str]
    rows: dict[str, Row]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", "utf-8")

    @classmethod
    def load(cls, path: Path) -> "Results":
        saved = json.loads(path.read_text("utf-8"))
        rows = {name: Row(**row) for name, row in saved.pop("rows").items()}
        return cls(rows=rows, **saved)
