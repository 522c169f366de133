#!/bin/sh
# Make a kit for devices with no internet, out of what install.sh put on this machine from this checkout.
set -eu
fail() { echo "pack.sh: $*" >&2; exit 1; }
[ $# = 1 ] || { [ $# = 3 ] && [ "$2" = --prefix ]; } || fail "Usage: pack.sh KIT.tar [--prefix DIR]"
source=$(cd "$(dirname "$0")/.." && pwd) home=$(realpath -m "${3:-}/opt/lowtide")
[ -d "$home/models" ] || fail "There are no models in $home. Run install.sh first."
scratch=$(mktemp -d -p /var/tmp) # /tmp may be too small
trap 'rm -rf "$scratch"' EXIT
kit=$scratch/lowtide-kit
mkdir "$kit"

# The very versions that work here, which carries the extras and CUDA along.
"$home/bin/python" -m pip freeze --exclude lowtide >"$kit/requirements.txt"
"$home/bin/python" -m pip wheel --quiet --no-deps -w "$kit/wheels" -r "$kit/requirements.txt" "$source"
ln -s "$home/models" "$kit/models"
# By name, so that deploy/certs stays here.
(cd "$source" && cp --parents -t "$kit" LICENSE LICENSE-WEIGHTS scripts/apt-install systemd/*.service \
    deploy/install.sh deploy/bundle.sh deploy/lowtide.toml deploy/NOTICES.md)
tar --create --dereference --owner=0 --group=0 --file "$1" -C "$scratch" lowtide-kit
echo "On the device: tar xf $(basename "$1") && sudo lowtide-kit/deploy/install.sh"
