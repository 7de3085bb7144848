import sys

from ctreemi.cli._arguments import main

sys.exit(main())
