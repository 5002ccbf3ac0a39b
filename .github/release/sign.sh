#!/usr/bin/env bash
# Usage: sign.sh IMAGE VERSION FOLDER [COSIGN_FLAG...]
# Signs all that a release has pushed under IMAGE, and adds the SBOMs and the signed checksums to FOLDER.
# With no flags, cosign signs as the workflow that runs it. Needs cosign, crane and syft.
set -euo pipefail

image=$1 version=$2 folder=$3
signer=(--yes "${@:4}")
export SYFT_CHECK_FOR_APP_UPDATE=false

for arch in amd64 arm64; do
    pinned=$(crane digest --full-ref --platform "linux/$arch" "$image:$version")
    sbom=$folder/nsconfig-$version-linux-$arch.spdx.json
    syft scan --platform "linux/$arch" --output "spdx-json=$sbom" "registry:$pinned"
    cosign attest "${signer[@]}" --type spdxjson --predicate "$sbom" "$pinned"
done

for repository in "$image" "$image/charts/nsconfig" "$image/bundle" "$image/catalog"; do
    pinned=$(crane digest --full-ref "$repository:$version")
    cosign sign "${signer[@]}" --recursive "$pinned"
done

sums=$(cd "$folder" && sha256sum -- nsconfig*)
echo "$sums" >"$folder/SHA256SUMS"
cosign sign-blob "${signer[@]}" --bundle "$folder/SHA256SUMS.sigstore.json" "$folder/SHA256SUMS"
