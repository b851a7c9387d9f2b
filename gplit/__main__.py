"""`python -m gplit` is the `gplit` command."""

from gplit.cli.main import program

program()
