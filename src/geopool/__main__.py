"""`python -m geopool`."""

import sys

from geopool.cli.main import main

sys.exit(main())
