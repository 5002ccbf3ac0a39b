#!/bin/sh
# Usage: embed-crates.sh BINARY
# Lists the crates that nsconfig links in the binary's section .dep-v0: JSON under zlib, in cargo-auditable's
# format, which is where scanners look.
set -eu

section=$(mktemp)
trap 'rm "$section"' EXIT

crates=$(cargo tree --manifest-path "$(dirname "$0")/../Cargo.toml" --locked --package nsconfig \
    --edges normal,no-proc-macro --prefix none --color never)

# A line is "NAME vVERSION", with a path after it for a crate of this workspace. deny.toml allows no third source.
echo "$crates" | perl -MCompress::Zlib -MJSON::PP -ne '
    my ($name, $version, $path) = /^(\S+) v(\S+)( \(\/)?/ or die "cannot read: $_";
    next if $seen{"$name $version"}++;
    push @crates, {name => $name, version => $version, source => $path ? "local" : "crates.io"};
    END {
        $crates[0]{root} = JSON::PP::true;
        print compress(JSON::PP->new->canonical->encode({packages => \@crates}));
    }
' >"$section"
objcopy --add-section .dep-v0="$section" "$1"
