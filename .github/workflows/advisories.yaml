# Apart from CI, since a new advisory can fail a commit that has not changed.
name: Advisories

on:
  schedule:
    - cron: "17 5 * * *"
  pull_request:
    paths: [Cargo.lock, deny.toml]
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  crates:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          environment-name: tools
          create-args: cargo-deny=0.19.0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: micromamba run --name tools cargo-deny --workspace check advisories
