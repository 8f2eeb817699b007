"""What a board does with the file on its boot partition, and with what the installer's laptop asks of it."""
