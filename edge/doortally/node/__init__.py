"""One camera's service: it reads frames, has `counting` judge them, and delivers the passages."""
