# The firmware's targets; see docs/firmware.md. Their slow parts are cached in build/firmware.
.PHONY: deb deb-amd64 amd64-test image image-test update-test test-arm

deb: setup
	deploy/deb.sh

deb-amd64: setup
	bash -c 'export ARCH=amd64; . deploy/common.sh; version=$$(project_version); package=$$(deploy/deb.sh); \
		deploy/bundle.sh $$version dist/doortally-$$version-amd64.bundle package=$$package'

# In a network of its own, since the container's services listen on every address.
amd64-test: deb-amd64
	ARCH=amd64 bash -c '. tests/firmware/layers.sh; pc_test_layers'
	unshare --net sh -c 'ip link set lo up && $(BIN)/pytest --timeout 3600 -v -x tests/firmware/on_pc.py'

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
