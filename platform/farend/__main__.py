import sys

from farend.cli import main

sys.exit(main())
