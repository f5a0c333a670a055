"""`mdopt devices`: what can run here, and whether it gives the right answers."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import click

from mdopt.errors import RunError

if TYPE_CHECKING:
    from mdopt_kernels.interface import Backend

TIMED_ATOMS = {"cpu": 100_000, "cuda": 1_000_000}


def _usable_backends() -> list[Backend]:
    """Lists the devices as it finds them."""
    from mdopt.machine.allowance import available_threads
    from mdopt.machine.devices import WORTH_A_CARD
    from mdopt_kernels.cpu import CpuBackend
    from mdopt_kernels.cuda import CudaBackend
    from mdopt_kernels.interface import DeviceError

    backends: list[Backend] = [CpuBackend(available_threads())]
    click.echo(f"cpu   {backends[0].description}")
    try:
        backends.append(CudaBackend())
        click.echo(f"cuda  {backends[1].description}")
    except DeviceError as error:
        click.echo("cuda  unavailable: " + textwrap.indent(str(error), " " * 6).lstrip())
    when = f" from {WORTH_A_CARD / 1e6:g} million pairs a step, and cpu for less" * (len(backends) > 1)
    click.echo(f"`--device auto` takes {backends[-1].name}{when}.")
    return backends


def _check(backend: Backend) -> list[str]:
    """Prints the agreement on each case, and gives the failures."""
    from mdopt_kernels import cases, selftest
    from mdopt_kernels.sight import Sight

    failures = []

    def cell(case: str, precision: str, errors: dict[str, float], tolerance: float) -> str:
        worst = max(errors, key=errors.__getitem__)
        if errors[worst] < tolerance:
            return f"{errors[worst]:9.0e}       "
        failures.append(f"{backend.name}, {case}, {precision}: {worst} is off by {errors[worst]:.1e}")
        return f"{errors[worst]:9.0e} FAILED"

    def row(label: str, *cells: str) -> None:
        click.echo((f"  {label:22}" + "".join(f"{text:16}" for text in cells)).rstrip())

    limits = selftest.TOLERANCE
    click.echo(f"\n{backend.name}: largest relative error against direct sums in NumPy")
    row("", *(f"{precision:>9}" for precision in limits))
    row("allowed", *(f"{limit:9.0e}" for limit in limits.values()))
    for name, case in cases.hard_cases().items():
        row(name, *(cell(name, p, selftest.disagreement(backend, case, p), limits[p]) for p in limits))
    for name, sight in {"multipoles": Sight(2), "cylinder": Sight(0, 4.0, 0.5)}.items():
        case = cases.hard_cases()["signed weights"]
        row(
            name,
            *(
                cell(name, p, selftest.sighted_disagreement(backend, case, sight, p), limits[p])
                for p in limits
            ),
        )
    for name, case in cases.shell_cases().items():
        row(name, *(cell(name, p, selftest.shell_disagreement(backend, case, p), limits[p]) for p in limits))
    for name, check in (
        ("vector work", selftest.vector_disagreement),
        ("motion", selftest.motion_disagreement),
        ("bonded terms", selftest.bonded_disagreement),
    ):
        row(name, "", cell(name, "double", check(backend), limits["double"]))
    row("allowed for waves", *(f"{selftest.WAVE_TOLERANCE[p]:9.0e}" for p in limits))
    for name, waves in cases.wave_cases().items():
        errors = {p: selftest.wave_disagreement(backend, *waves, p) for p in limits}
        row(name, *(cell(name, p, errors[p], selftest.WAVE_TOLERANCE[p]) for p in limits))
    return failures


def _time(backend: Backend) -> None:
    from mdopt_kernels import selftest

    case = selftest.liquid(TIMED_ATOMS[backend.name])
    click.echo(f"  cell list, histogram and gradient for {len(case.positions):,} atoms:")
    for precision in selftest.TOLERANCE:
        evaluate = selftest.evaluator(backend, case, precision)
        pairs, seconds = evaluate()[0][..., 0].sum(), selftest.median_seconds(evaluate, 3)
        click.echo(f"    {precision:7}{1e3 * seconds:9.1f} ms, {1e9 * seconds / pairs:.3g} ns per pair")


@click.command()
@click.option("--self-test", is_flag=True, help="Check each device against the reference, and time it.")
def command(self_test: bool) -> None:
    """List the devices that mdopt can use here."""
    from mdopt.machine.devices import device_errors

    backends, failures = _usable_backends(), []
    if not self_test:
        return
    with device_errors():
        for backend in backends:
            failures += _check(backend)
            _time(backend)
    if failures:
        raise RunError("the self-test failed; do not trust these results:\n  " + "\n  ".join(failures))
    names = " and ".join(backend.name for backend in backends)
    click.echo(f"\nPassed: {names} {'agree' if len(backends) > 1 else 'agrees'} with the reference.")
