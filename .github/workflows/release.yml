name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    # The archive needs a C library at least as new as its builder's.
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Check that the tag is the version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup update stable
      - run: scripts/dist dist
      - uses: actions/upload-artifact@v4
        with:
          name: archive
          path: dist

  check:
    needs: archive
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: archive
          path: dist
      - name: Allow the namespaces that the check makes
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/check-dist dist/*.tar.gz

  publish:
    needs: check
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: archive
          path: dist
      - name: Publish the archive and its checksums
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes "CHANGELOG.md, in the archive, says what is new."
