#!/usr/bin/env bash
# Usage: krew.sh REPOSITORY_URL VERSION FOLDER
# Prints the krew manifest for the command line's archives in FOLDER.
set -euo pipefail

repository=$1 version=$2 folder=$3

manifest=$(sed -e '/^#/d' -e "s|@REPOSITORY@|$repository|g" -e "s|@VERSION@|$version|g" "$(dirname "$0")/krew.yaml")
while [[ $manifest =~ @([a-z]+-[a-z0-9]+)@ ]]; do
    platform=${BASH_REMATCH[1]}
    sum=$(sha256sum <"$folder/nsconfig-$version-$platform.tar.gz")
    manifest=${manifest/@$platform@/${sum%% *}}
done
echo "$manifest"
