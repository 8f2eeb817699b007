# The firmware's targets; see docs/firmware.md. Their slow parts are cached in build/firmware.
.PHONY: deb image image-test update-test test-arm

deb: setup
	deploy/deb.sh

image: deb
	deploy/image.sh

image-test: image
	bash -c '. tests/firmware/layers.sh; layer bootloader; package_test_layers'
	$(BIN)/pytest --timeout 7200 -v tests/firmware/on_image.py tests/firmware/on_package.py

update-test: image
	bash -c '. tests/firmware/layers.sh; layer bootloader'
	$(BIN)/pytest --timeout 7200 -v -x tests/firmware/on_update.py

test-arm: setup
	bash -c '. deploy/layers.sh; python_layers "layer testing requirements.lock"'
	$(BIN)/pytest --timeout 1800 -n 2 --dist worksteal tests/firmware/on_arm.py
