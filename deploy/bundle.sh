#!/bin/sh
# Swap the service's model, or roll it back. install.sh puts this at /opt/lowtide/bin/lowtide-bundle.
set -eu
umask 022
export ORT_DISABLE_TELEMETRY=1

fail() { echo "lowtide-bundle: $*" >&2; exit 1; }
home=$(dirname "$(dirname "$(realpath "$0")")")
bundles=$home/bundles
config=${home%/opt/lowtide}/etc/lowtide/lowtide.toml

# The service cannot write models, so those that it falls back on when CUDA fails are prepared too.
check() {
    "$home/bin/lowtide" prepare --config "$config" --bundle "$1" --device cpu
    if [ -d "$(echo "$home"/lib/python3*/site-packages/onnxruntime_gpu-*)" ]; then
        "$home/bin/lowtide" prepare --config "$config" --bundle "$1"
    fi
}

# Flushed and then renamed, so that a power cut leaves the old bundle or the new one, whole.
point() {
    ln -sfn "$2" "$bundles/.link"
    sync -f "$bundles"
    mv -T "$bundles/.link" "$bundles/$1"
}

switch() {
    old=$(readlink "$bundles/current")
    [ "$1" != "$old" ] || { echo "It is in use already."; return; }
    point current "$1"
    point previous "$old"
    sync "$bundles"
    if [ "$home" = /opt/lowtide ] && [ -d /run/systemd/system ]; then
        systemctl try-restart lowtide || fail "Lowtide did not start. Run: $0 rollback"
    fi
    echo "Switched from $old to $1."
}

[ -w "$bundles" ] || fail "Cannot write to $bundles. Run the installed copy, as root."
exec 9<"$bundles"
flock -n 9 || fail "Another swap is under way."
# A device never reads this file. In a bundle of version 0.1 or 0.2, it holds hashes of a study's ids and sentences.
find "$bundles" -mindepth 2 -maxdepth 2 -name training.json -delete
case ${1:-}:$# in
    use:2)
        [ -f "$2/manifest.json" ] || fail "$2 has no manifest.json. Give a bundle's folder."
        name=$(sha256sum <"$2/manifest.json" | cut -c1-12) # which holds every other file's checksum
        trap 'rm -rf "$bundles/.new"' EXIT
        rm -rf "$bundles/.new"
        cp -RL -- "$2" "$bundles/.new"
        chmod -R u=rwX,go=rX "$bundles/.new"
        rm -f "$bundles/.new/training.json"
        check "$bundles/.new"
        if [ -d "$bundles/$name" ]; then # file by file, since it may be in use, or damaged
            sync -f "$bundles"
            find "$bundles/.new" -maxdepth 1 -type f -exec mv -t "$bundles/$name" {} +
        else
            mv -T "$bundles/.new" "$bundles/$name"
        fi
        switch "$name"
        ;;
    rollback:1)
        [ -L "$bundles/previous" ] || fail "There is no earlier bundle."
        check "$bundles/previous"
        switch "$(readlink "$bundles/previous")"
        ;;
    default:1) check "$bundles/default"; switch default ;;
    check:1) check "$bundles/current" ;;
    *) fail "Usage: lowtide-bundle use DIR | rollback | default | check" ;;
esac
