#!/bin/sh
# Usage: make-root.sh BINARY FOLDER
# Lays out the image's files: nsconfig, the libraries that it links, their licences, and what tells scanners of both.
set -eu
umask 022

binary=$1
root=$2
here=$(dirname "$0")

install -D -m 755 "$binary" "$root/usr/local/bin/nsconfig"
install -D -m 644 "$here/../LICENSE" "$root/usr/share/doc/nsconfig/LICENSE"
sh "$here/embed-crates.sh" "$root/usr/local/bin/nsconfig"

linked=$(ldd "$binary")
libraries=$(echo "$linked" | grep -o '/[^ ]*')
for library in $libraries; do
    install -D -m 755 "$library" "$root$library"
done

if ! command -v dpkg-query >/dev/null; then
    echo "warning: there is no dpkg here, so scanners will not see the image's C libraries" >&2
    exit
fi

# Scanners match a package with advisories by its distribution. status.d is where distroless images list theirs.
install -D -m 644 /etc/os-release "$root/etc/os-release"
mkdir -p "$root/var/lib/dpkg/status.d"
for library in $libraries; do
    # dpkg may know the file under /lib or under /usr/lib.
    file=$(realpath "$library")
    owner=$(dpkg-query --search "$file" 2>/dev/null || dpkg-query --search "${file#/usr}")
    owner=${owner%%: *}
    package=${owner%:*}
    dpkg-query --status "$owner" >"$root/var/lib/dpkg/status.d/$package"
    licence=/usr/share/doc/$package/copyright
    if [ -f "$licence" ]; then
        install -D -m 644 "$licence" "$root$licence"
    fi
done
