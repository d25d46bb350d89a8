"""`python -m fairstats`."""

from fairstats.cli import main

raise SystemExit(main())
