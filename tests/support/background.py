"""Another program, running beside a test."""

import subprocess
import threading
from contextlib import contextmanager


@contextmanager
def running(*command):
    """Yields the lines that it has printed so far."""
    lines = []
    with subprocess.Popen(
        map(str, command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        reader = threading.Thread(target=lambda: [lines.append(line.strip()) for line in process.stdout])
        reader.start()
        try:
            yield lines
        finally:
            process.terminate()
            reader.join()
