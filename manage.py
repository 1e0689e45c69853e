#!/usr/bin/env python
"""The `farend` command, for a checkout."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent / "platform"))
    from farend.cli import main

    sys.exit(main())
