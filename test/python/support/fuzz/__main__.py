"""`make fuzz`: fuzzes for as long as asked, and writes a script for each failure."""

import argparse
import itertools
import os
import random
import sys
import time
from pathlib import Path

os.environ.update(LINFUSE_CACHE_DIR=os.devnull, LINFUSE_TARGET="cpu", OPENBLAS_NUM_THREADS="1")


def main():
    from .backends import BACKENDS, USUAL_BACKENDS
    from .campaign import GENERATORS, Campaign
    from .faults import FAULTS

    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=float, default=10, help="how long to draw programs (10)")
    add("--programs", type=int, default=sys.maxsize, help="stop sooner, after so many")
    add("--seed", type=int, default=random.randrange(1 << 32), help="the default is a new one")
    add("--shapes", type=int, default=30, help="at how many sizes each program runs (30)")
    add("--backends", nargs="+", choices=BACKENDS, default=USUAL_BACKENDS)
    add("--per-program", type=int, default=2, help="on how many backends, taken in turn (2)")
    add("--generators", nargs="+", choices=GENERATORS, help="all, or those that find --plant")
    add("--shrink-minutes", type=float, default=3, help="for each failure (3)")
    add("--keep-going", action="store_true", help="do not stop at the first failure")
    add("--plant", choices=FAULTS, help="break linfuse on purpose, to see the fuzzer find it")
    add("--output", type=Path, default=Path("build/fuzz"), help="the folder for scripts")
    options = parser.parse_args()

    prepare = FAULTS.get(options.plant, lambda: None)
    generators = options.generators or (prepare.generators if options.plant else list(GENERATORS))
    campaign = Campaign(options.backends, options.shapes, options.per_program, prepare)
    end, failures = time.monotonic() + 60 * options.minutes, 0
    quota = -(-options.programs // len(generators))
    print(f"seed {options.seed}", flush=True)
    for turn, generator in enumerate(itertools.cycle(generators)):
        if time.monotonic() > end or campaign.programs.total() >= options.programs:
            break

        def has_ended(generator=generator):
            return time.monotonic() > end or campaign.programs[generator] >= quota

        number = options.seed * 100_000 + turn
        failure = campaign.batch(generator, number, has_ended, 60 * options.shrink_minutes)
        print(
            f"{campaign.programs.total()} programs, {campaign.trials.total()} with their shapes",
            flush=True,
        )
        if failure:
            failures += 1
            options.output.mkdir(parents=True, exist_ok=True)
            (path := options.output / f"{generator}_{number}.py").write_text(failure.script())
            print(f"FAILED: {path}\n{failure.script()}", flush=True)
            if not options.keep_going:
                break
    for name, counts in vars(campaign).items():
        if name in ("programs", "trials", "runs", "calls") and counts:
            print(f"{name}: {', '.join(f'{count} {key}' for key, count in counts.items())}")
    print(f"{failures} failures")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
