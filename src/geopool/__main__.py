"""`python -m geopool`."""

import sys

from geopool.cli.main import start

sys.exit(start())
