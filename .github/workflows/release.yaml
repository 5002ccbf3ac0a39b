# Pushing the tag vX.Y.Z publishes the image, the chart and the OLM bundle and catalogue to the repository's
# container registry, and the command line as a GitHub release. All of it is signed, and has provenance.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  advisories:
    uses: ./.github/workflows/advisories.yaml

  names:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.names.outputs.image }}
      version: ${{ steps.names.outputs.version }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: The tag must be the version of the code
        run: |
          grep --line-regexp --fixed-strings "appVersion: ${GITHUB_REF_NAME#v}" charts/nsconfig/Chart.yaml
      - id: names
        run: |
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"
          echo "version=${GITHUB_REF_NAME#v}" >> "$GITHUB_OUTPUT"

  image:
    needs: [ci, advisories, names]
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      IMAGE: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: docker build --tag "$IMAGE" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - run: docker run --rm "$IMAGE" --version
      - env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$IMAGE"

  cli:
    needs: [ci, advisories, names]
    strategy:
      matrix:
        # The oldest runners, since a binary needs the C library that it was built with.
        include:
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHIVE: nsconfig-${{ needs.names.outputs.version }}-${{ matrix.platform }}.tar.gz
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked --package nsconfig
      - name: The archive, with no link in it, which krew would refuse
        run: |
          cp target/release/nsconfig .
          ./nsconfig --version
          tar -czf "$ARCHIVE" nsconfig LICENSE
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.platform }}
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [names, image, cli]
    permissions:
      attestations: write
      contents: write
      id-token: write
      packages: write
    runs-on: ubuntu-24.04
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      - name: Tools
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          micromamba create --yes --override-channels --channel conda-forge --prefix "$RUNNER_TEMP/tools" \
            cosign=3.0.4 crane=0.21.6 syft=1.44.0
          echo "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          path: dist
          merge-multiple: true
      - name: Image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Chart
        run: |
          sed -i "s|localhost/nsconfig|$IMAGE|" charts/nsconfig/values.yaml
          helm package charts/nsconfig --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "dist/nsconfig-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: OLM bundle and catalogue
        run: |
          cargo xtask bundle --image "$(crane digest --full-ref "$IMAGE:$VERSION")" --bundle-image "$IMAGE/bundle:$VERSION"
          docker build --push --tag "$IMAGE/bundle:$VERSION" target/olm/bundle
          docker build --push --tag "$IMAGE/catalog:$VERSION" --file image/catalog.Dockerfile target/olm/catalog
      - name: krew manifest
        run: .github/release/krew.sh "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$VERSION" dist > dist/nsconfig.yaml
      - name: SBOMs and signatures
        id: signed
        run: |
          .github/release/sign.sh "$IMAGE" "$VERSION" dist
          echo "digest=$(crane digest "$IMAGE:$VERSION")" >> "$GITHUB_OUTPUT"
      - name: Provenance of the image
        uses: actions/attest-build-provenance@a2bbfa25375fe432b6a289bc6b6cd05ecd0c4c32 # v4.1.0
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.signed.outputs.digest }}
          push-to-registry: true
          create-storage-record: false
      - name: Provenance of the files
        uses: actions/attest-build-provenance@a2bbfa25375fe432b6a289bc6b6cd05ecd0c4c32 # v4.1.0
        with:
          subject-checksums: dist/SHA256SUMS
      - name: Release
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md dist/*
