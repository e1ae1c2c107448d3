"""One thin module a subcommand, with `configure` and `run`. Each is imported only when used."""
