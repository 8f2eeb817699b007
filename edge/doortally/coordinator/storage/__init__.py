"""The coordinator's database: its state, its history and its backups."""
