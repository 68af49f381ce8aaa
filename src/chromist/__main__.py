"""`python -m chromist`, which is also how torchrun starts training."""

from chromist.cli.app import main

main()
