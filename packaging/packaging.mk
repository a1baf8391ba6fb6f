# Installing and packaging. docs/install.md describes each route.
PREFIX ?= /usr/local
DIST ?= dist
EXTENSION_DIR = $(shell "$(PHP_CONFIG)" --extension-dir)

.PHONY: install uninstall dist test-clone

# Root often has no cargo, so `sudo make install` takes what `make` has built. `install` unlinks a file before it
# writes, which spares a running PHP that has the old one mapped.
install: $(if $(and $(SUDO_USER),$(wildcard $(BUILD)/prof.so),$(wildcard $(BUILD)/prof)),,all)
	mkdir -p -m 755 "$(DESTDIR)$(EXTENSION_DIR)" "$(DESTDIR)$(PREFIX)/bin"
	install -m 644 "$(BUILD)/prof.so" "$(DESTDIR)$(EXTENSION_DIR)/prof.so"
	install -m 755 "$(BUILD)/prof" "$(DESTDIR)$(PREFIX)/bin/prof"
	@echo "prof run works now. For FPM and Apache, go on with: sudo prof install"

uninstall:
	@[ -n "$(DESTDIR)" ] || [ ! -x "$(PREFIX)/bin/prof" ] || \
		"$(PREFIX)/bin/prof" install --uninstall --php "$$("$(PHP_CONFIG)" --php-binary)"
	rm -f "$(DESTDIR)$(EXTENSION_DIR)/prof.so" "$(DESTDIR)$(PREFIX)/bin/prof"

dist: all
	CARGO="$(CARGO)" packaging/dist "$(BUILD)" "$(DIST)"
	CARGO="$(CARGO)" packaging/static "$(DIST)"

test-clone: setup-build
	packaging/test-clone
