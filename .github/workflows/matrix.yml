name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  test:
    name: make ${{ matrix.goal }}
    runs-on: ubuntu-24.04
    container:
      image: rust:1-bookworm
      # The tests leave orphans that something must reap.
      options: --init
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        goal:
          - lint
          - test
          - test-matrix PHP_VERSIONS=7.4
          - test-matrix PHP_VERSIONS=8.0
          - test-matrix PHP_VERSIONS=8.1
          - test-matrix PHP_VERSIONS=8.4
          - test-matrix PHP_VERSIONS=8.5
          - test-matrix PHP_VERSIONS=8.4-zts
          - test-matrix PHP_VERSIONS=8.4-debug
          - test-matrix PHP_VERSIONS=8.4-musl
          - test-php-suite
          - test-valgrind
          - fuzz
    env:
      PROF_CACHE: /opt/prof-cache
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ${{ env.PROF_CACHE }}/php
          key: php-${{ matrix.goal }}-${{ hashFiles('scripts/get-php', 'scripts/musl-*') }}
      - name: Prepare
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
      - run: make ${{ matrix.goal }}
