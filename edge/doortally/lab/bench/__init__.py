"""The benchmark that anyone can run on their board: `doortally bench`."""
