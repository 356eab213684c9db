# NEVER RUN: only actionlint has read this file. No wheel or binary has been built for macOS, Windows or Arm.
name: Packages

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      # The crates' licences are links.
      - run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: pip install 'maturin[zig]' numpy pytest

      - name: Build the wheel for manylinux 2.28
        if: runner.os == 'Linux'
        run: maturin build --release --zig --compatibility manylinux_2_28 --compression-level 9 --out dist
      - name: Build the wheel
        if: runner.os != 'Linux'
        run: maturin build --release --out dist
      - name: Test the wheel
        run: |
          pip install dist/*.whl
          pytest tests/python/test_{arrays,command,processes,transforms}.py

      - name: Build the binary
        run: cargo install --locked --path crates/cli --features cuda,wgpu --root installed --target-dir target
      - name: Test the binary
        run: |
          installed/bin/einloom train --out "$RUNNER_TEMP/digits"
          cargo test --locked --release -p einloom-cli --test cli

      # An artifact would lose the binary's permission to run.
      - run: tar -czf "dist/einloom-$RUNNER_OS-$RUNNER_ARCH.tar.gz" LICENSE-APACHE LICENSE-MIT -C installed/bin .
      - uses: actions/upload-artifact@v4
        with:
          name: einloom-${{ matrix.os }}
          path: dist
