"""`python -m fuzzy_jax` runs the command `fuzzy-jax`."""

from fuzzy_jax.cli import main

raise SystemExit(main())
