"""The `rigscope` command: finds the subcommand and runs it."""
