# Publishes the packages when a tag such as v0.1.0 is pushed. docs/contributing/releasing.md says what it needs.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tools are Debian's, and the checks load eBPF probes.
    container:
      image: rust:1.95.0-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: cargo xtask dist --check --download-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Check that the tag is the version in Cargo.toml
        run: test -f "target/dist/fdtrace-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Publish the archives, the Debian packages and the formula
        run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}

      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - name: Publish to npm, with the platforms before the package that needs them
        run: for package in ./dist/fdtrace-{darwin,linux}-*.tgz "./dist/fdtrace-${GITHUB_REF_NAME#v}.tgz"; do npm publish "$package"; done

      - run: mkdir wheels && cp dist/*.whl wheels
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels

      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.IMAGE_REGISTRY }}
          username: ${{ vars.IMAGE_USER }}
          password: ${{ secrets.IMAGE_TOKEN }}
      - uses: docker/build-push-action@v6
        with:
          context: dist
          file: packaging/Containerfile
          platforms: linux/amd64,linux/arm64
          tags: ${{ vars.IMAGE }}:${{ github.ref_name }}
          push: true
