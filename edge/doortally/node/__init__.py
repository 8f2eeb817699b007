"""One camera: from frames to passages."""
