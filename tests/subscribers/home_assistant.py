"""Runs Home Assistant's core and MQTT integration, in its own Python: `home_assistant.py FOLDER BROKER HTTP`.

It answers each JSON line on stdin with every entity's state. A line may call a service first.
"""

import asyncio
import json
import logging
import sys

from homeassistant import auth, bootstrap, config_entries, core, core_config, loader
from homeassistant.setup import async_setup_component


async def main(folder, broker_port, http_port):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    config = {"http": {"server_host": ["127.0.0.1"], "server_port": int(http_port)}}
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await loader.async_get_custom_components(hass)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    await core_config.async_process_ha_core_config(hass, {})
    for domain in ("homeassistant", "mqtt"):
        assert await async_setup_component(hass, domain, config)
    if not hass.config_entries.async_entries("mqtt"):
        flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
        await hass.config_entries.flow.async_configure(
            flow["flow_id"],
            {
                "broker": "127.0.0.1",
                "port": int(broker_port),
                "other_settings": {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"},
            },
        )
    await hass.async_start()

    while line := await asyncio.to_thread(sys.stdin.readline):
        if call := json.loads(line):
            await hass.services.async_call(*call, blocking=True)
        states = {
            state.entity_id: {"state": state.state, **state.attributes} for state in hass.states.async_all()
        }
        print(json.dumps(states, default=str), flush=True)
    await hass.async_stop()


logging.basicConfig(level=logging.WARNING)
asyncio.run(main(*sys.argv[1:]))
