PREFIX ?= /usr/local
PROF_OUT = $(top_builddir)/out

.PHONY: prof-build prof-install
all: prof-build
install: prof-install

# The project's Makefile knows how to build. modules/ is where PIE looks, and what `install-modules` copies.
prof-build:
	$(MAKE) -C "$(top_srcdir)/.." all CARGO="$(CARGO)" PHP_CONFIG="$(PROF_PHP_CONFIG)" BUILD="$(PROF_OUT)"
	install -m 644 "$(PROF_OUT)/prof.so" modules/prof.so

# Root often has no cargo, so `sudo make install` takes what `make` has built.
build-modules: modules/prof.so
modules/prof.so:
	$(MAKE) prof-build

prof-install: modules/prof.so
	@echo "Installing the prof command:      $(INSTALL_ROOT)$(PREFIX)/bin/"
	@mkdir -p "$(INSTALL_ROOT)$(PREFIX)/bin" && install -m 755 "$(PROF_OUT)/prof" "$(INSTALL_ROOT)$(PREFIX)/bin/prof" || \
		echo "Only the extension was installed. Copy $(PROF_OUT)/prof to your PATH, or pass PREFIX." >&2
