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
      - run: rustup toolchain install 1.95.0 && rustup default 1.95.0
      - run: cargo xtask test
      - name: Name the lines of real leaks by polling
        if: ${{ !cancelled() }}
        run: cargo xtask check-lines poll traces
      # These runners have System Integrity Protection off.
      - name: Name the lines of real leaks with DTrace
        if: ${{ !cancelled() }}
        run: cargo xtask check-lines dtrace traces
      - name: Record what dtrace itself prints
        if: ${{ !cancelled() }}
        run: |
          # The script ends with its supervisor, which is the example here.
          (sleep 5; exec node examples/orphans.js) &
          sudo dtrace -s dtrace/fdtrace.d $! $! 2>&1 | tee traces/transcript.txt > /dev/null
          grep -q '^spawned' traces/transcript.txt
          sudo target/debug/fdtrace doctor
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: macos-traces
          path: traces
