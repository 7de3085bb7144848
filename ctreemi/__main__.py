import sys

from ctreemi.cli.arguments import main

sys.exit(main())
