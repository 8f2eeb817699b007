from support.broker import broker, embedded, mosquitto  # noqa: F401
