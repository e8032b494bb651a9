name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tools are Debian's, and the tests load eBPF probes.
    container:
      image: rust:1.95.0-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: rustup component add clippy rustfmt rust-src
      - run: git config --global safe.directory "$PWD"
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - name: Install Node as its users do
        run: brew install node && brew link --overwrite node
      - run: brew install go tmux
      - run: rustup toolchain install 1.95.0 && rustup default 1.95.0
      - run: cargo xtask test
      - name: Say what can trace here
        run: cargo build --locked && sudo target/debug/fdtrace doctor
