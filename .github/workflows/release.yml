# Builds and tries the wheel and the C++ archive. For a tag, it drafts a release with both.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    container:
      image: debian:12 # the packages need a C library about as recent as this one's
      options: --privileged # the test mounts /proc in its minimal roots
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl debootstrap git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: ./dev package
      - run: tests/packaging/released dist bookworm trixie
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/

  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --repo "$GITHUB_REPOSITORY" fusile-*
        env:
          GH_TOKEN: ${{ github.token }}
