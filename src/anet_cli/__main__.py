"""`python -m anet_cli` is `anet`."""

import sys

from .main import main

sys.exit(main())
