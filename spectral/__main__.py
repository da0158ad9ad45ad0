"""`python -m spectral`, which is also how `torchrun` starts the command."""

from spectral.cli import main

main()
