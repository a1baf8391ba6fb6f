name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    name: PHP ${{ matrix.php }} ${{ matrix.variant }}, ${{ matrix.libc }}, ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        php: ["7.4", "8.0", "8.1", "8.2", "8.3", "8.4", "8.5"]
        variant: [cli, zts]
        libc: [glibc, musl]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    env:
      # The oldest Debian that has an image for this PHP, so that the binaries run on later ones too.
      SYSTEM: >-
        ${{ matrix.libc == 'musl' && 'alpine' || contains(fromJSON('["7.4", "8.0"]'), matrix.php) && 'bullseye' || 'bookworm' }}
    steps:
      - uses: actions/checkout@v4
      # The images of 7.4 and 8.0 have Debian 11, which has ended, so no image installs anything with apt.
      - if: matrix.libc == 'glibc'
        id: clang
        uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: clang
          create-args: libclang=22 clang-22
          init-shell: none
      - name: Build, pack and draw a flame graph
        env:
          IMAGE: php:${{ matrix.php }}-${{ matrix.variant }}-${{ env.SYSTEM }}
          MAINTAINER: ${{ github.actor }} <${{ github.actor }}@users.noreply.github.com>
          CLANG: ${{ steps.clang.outputs.environment-path }}
        run: >-
          docker run --rm -e MAINTAINER ${CLANG:+-v "$CLANG:/opt/clang:ro"} -v "$PWD:/src" -w /src "$IMAGE"
          packaging/build-in-image
      - name: Install into a clean image
        env:
          IMAGE: php:${{ matrix.php }}-${{ matrix.variant }}-${{ env.SYSTEM }}
        run: |
          docker build -f packaging/Dockerfile --build-arg IMAGE -t with-prof dist
          docker run --rm with-prof php --ri prof
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.php }}-${{ matrix.variant }}-${{ matrix.libc }}-${{ matrix.runner }}
          path: dist/

  macos:
    name: The command for ${{ matrix.target }}
    runs-on: macos-latest
    strategy:
      fail-fast: false
      matrix:
        target: [aarch64-apple-darwin, x86_64-apple-darwin]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - name: Build and pack
        run: |
          rustup target add "$TARGET"
          cargo build --locked --release -p prof-cli --target "$TARGET"
          name=prof-$(cargo pkgid -p prof-cli | sed 's/.*@//')-$TARGET
          mkdir "$name" dist
          cp "target/$TARGET/release/prof" LICENSE "$name"
          packaging/notices prof-cli >"$name/THIRD-PARTY.txt"
          tar -czf "dist/$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/

  # A build that fails is named in the draft's notes, and holds up no other.
  publish:
    if: ${{ !cancelled() && github.ref_type == 'tag' }}
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      actions: read
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: builds
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: packaging/publish builds "$GITHUB_REF_NAME" "$GITHUB_RUN_ID"
