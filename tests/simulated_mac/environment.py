"""A virtual environment with this one's packages, in which ccwatch sees a Mac.

It takes no variable, so it also holds for a daemon, and for a hook that an agent starts.
"""

import sysconfig
import venv
from pathlib import Path


def create(folder):
    """Returns the path of its ``ccwatch``."""
    venv.create(folder, clear=True, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "simulated_mac").symlink_to(Path(__file__).resolve().parent)
    (packages / "simulated_mac.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
        "import simulated_mac; simulated_mac.install()\n"
    )
    program = folder / "bin" / "ccwatch"
    program.write_text(
        f"#!{folder}/bin/python\nimport sys\nfrom ccwatch_cli.main import main\nsys.exit(main())\n"
    )
    program.chmod(0o755)
    return program
