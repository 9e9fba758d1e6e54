import os
import pkgutil
import platform
import sys
import tempfile
from importlib import import_module

import click
from harness import Box

from benchmarks import subjects

NAMES = [module.name for module in pkgutil.iter_modules(subjects.__path__)]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(names):
    """Measure the subjects named, or all. Exits 1 if a target is missed."""
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    click.echo(f"{machine}, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}")
    missed = False
    for name in names or NAMES:
        subject = import_module(f"{subjects.__name__}.{name}")
        click.echo(f"\n{name}: {subject.__doc__.splitlines()[0]}")
        with tempfile.TemporaryDirectory(prefix="ccw-") as home, Box(os.path.realpath(home)) as box:
            for figure in subject.measure(box):
                click.echo(f"  {figure}")
                missed |= not figure.met
    sys.exit(missed)


main()
