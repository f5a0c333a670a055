"""Counts the launches and waits of whole steps in the emulator.

As a script: `steps.py fit|sample CONFIG STEPS [KEY=VALUE ...]` gives each phase's counts, and what makes them up.
"""

import statistics
import sys
from collections import defaultdict

from emulation import cupy

import mdopt
from mdopt.solve.fitting import Fit
from mdopt.solve.sampling import Chain


def counted(loop, steps):
    """By phase, the `Counts` of each of the next steps."""
    found = defaultdict(list)
    for _ in range(steps):
        with cupy.machine.counting() as counts:
            loop.step() if isinstance(loop, Fit) else loop.advance()
        found[loop.state.phase].append(counts)
        if getattr(loop.state, "stop_reason", None):
            break
    return found


def main(command, config, steps, *overrides):
    sys.modules["cupy"] = cupy
    problem = mdopt.load(config, ['compute.device="cuda"', *overrides])
    for phase, counts in counted(Fit(problem) if command == "fit" else Chain(problem), int(steps)).items():
        usual = statistics.mode(each.totals for each in counts)
        print(f"\n{phase}:", *(f"{each.totals[0]}/{each.totals[1]}" for each in counts))
        print(next(each for each in counts if each.totals == usual))


if __name__ == "__main__":
    main(*sys.argv[1:])
