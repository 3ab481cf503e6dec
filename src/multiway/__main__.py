"""`python -m multiway`."""

import sys

from multiway.app.cli.main import main

sys.exit(main())
