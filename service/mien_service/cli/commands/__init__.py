"""The subcommands of `mien`."""
