# The firmware's targets; see docs/firmware.md. Their slow parts are cached in build/firmware.
.PHONY: deb image image-test test-arm

deb: setup
	deploy/deb.sh

image: deb
	deploy/image.sh

image-test: image
	$(BIN)/pytest --timeout 3600 -v tests/firmware/on_image.py

test-arm: setup
	bash -c '. deploy/layers.sh; python_layers "layer testing requirements.lock"'
	$(BIN)/pytest --timeout 1800 -n 2 --dist worksteal tests/firmware/on_arm.py
