"""``python -m simulated_mac FOLDER`` makes the environment there."""

import sys
from pathlib import Path

from simulated_mac.environment import create

create(Path(sys.argv[1]).absolute())
