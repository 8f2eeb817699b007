"""Training, model import, evaluation, simulation and the benchmark. No running service imports this."""
