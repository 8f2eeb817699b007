from support.broker import broker, mosquitto  # noqa: F401
