"""The subcommands of `tercet`."""
