import sys

from .pins import python_trouble

if sys.version_info < (3, 10):  # noqa: UP036 - make runs the system's Python, which may be too old to import cli
    print(f"xdna-gemm-iron: {python_trouble()}", file=sys.stderr)
    sys.exit(2)

from .cli import main

sys.exit(main())
