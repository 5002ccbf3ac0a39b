# The manifest of the kubectl plugin. krew.sh fills in the release's version, address and checksums.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: nsconfig
spec:
  version: v@VERSION@
  homepage: "@REPOSITORY@"
  shortDescription: Check, preview and operate nsconfig's configs
  description: |
    The command line of nsconfig, which keeps templated objects in place for
    every namespace that a config selects. It checks and renders configs,
    previews what an edit would change, explains a namespace's objects, and
    approves roll-outs and deletions. The operator is installed separately.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: "@REPOSITORY@/releases/download/v@VERSION@/nsconfig-@VERSION@-linux-amd64.tar.gz"
      sha256: "@linux-amd64@"
      bin: nsconfig
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: "@REPOSITORY@/releases/download/v@VERSION@/nsconfig-@VERSION@-linux-arm64.tar.gz"
      sha256: "@linux-arm64@"
      bin: nsconfig
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      uri: "@REPOSITORY@/releases/download/v@VERSION@/nsconfig-@VERSION@-darwin-arm64.tar.gz"
      sha256: "@darwin-arm64@"
      bin: nsconfig
