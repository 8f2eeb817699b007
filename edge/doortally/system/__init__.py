"""What the machine provides: its clocks, files, SQLite, sensors and systemd."""
