import sys

from ctreemi.cli import main

sys.exit(main())
