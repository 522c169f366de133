#!/bin/sh
# Install or upgrade Lowtide as a service, from this checkout or from a kit that pack.sh made.
set -eu
umask 022

fail() { echo "install.sh: $*" >&2; exit 1; }
usage="Usage: install.sh [--extras kiosk,backend,metrics] [--cuda] [--prefix DIR]"
source=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-/usr/bin/python3} # not PATH's, which may lie in a home folder that the service cannot see
extras='' cuda='' prefix=''
while [ $# -gt 0 ]; do
    case $1 in
        --extras) [ -n "${2:-}" ] || fail "$usage"; extras=$2; shift ;;
        --prefix) [ -n "${2:-}" ] || fail "$usage"; prefix=$(realpath -m "$2"); shift ;;
        --cuda) cuda=yes ;;
        -h | --help) echo "$usage"; exit ;;
        *) fail "$usage" ;;
    esac
    shift
done
home=$prefix/opt/lowtide etc=$prefix/etc/lowtide
pip() { "$home/bin/python" -m pip --quiet --disable-pip-version-check --no-cache-dir "$@"; }

[ "$(getconf LONG_BIT)" = 64 ] || fail "Lowtide needs a 64-bit system."
[ ! -d "$source/wheels" ] || [ -z "$extras$cuda" ] || fail "A kit installs what was packed. Drop --extras and --cuda."
for extra in $(echo "$extras" | tr , ' '); do # pip would only warn
    sed -n '/^\[project.optional-dependencies/,/^\[/p' "$source/pyproject.toml" | grep -q "^$extra = " ||
        fail "Lowtide has no extra named $extra."
done
if [ -z "$prefix" ]; then
    [ "$(id -u)" = 0 ] || fail "Run this as root, or try it out with --prefix DIR."
    "$source/scripts/apt-install" python3-venv libportaudio2 ca-certificates
fi
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "Lowtide needs Python 3.11 or newer. Name one in the variable PYTHON."

"$python" -m venv "$home"
if [ -d "$source/wheels" ]; then
    pip install --no-index --no-deps --force-reinstall "$source"/wheels/*.whl
    cp -R "$source/models" "$home/"
    chmod -R u=rwX,go=rX "$home/models"
    export HF_HUB_OFFLINE=1
else
    ! pip show onnxruntime-gpu 2>/dev/null || cuda=yes
    pip install "$source${extras:+[$extras]}"
    [ -z "$cuda" ] || PIP_NO_CACHE_DIR=1 "$source/scripts/install-cuda" "$home/bin/python"
fi

mkdir -p "$home/bundles" "$etc"
default=$("$home/bin/python" -I -c 'from lowtide.bundle.manifest import DEFAULT_BUNDLE as b; print(b)')
ln -sfn "$default" "$home/bundles/default"
[ -L "$home/bundles/current" ] || ln -s default "$home/bundles/current"
install -m 755 "$source/deploy/bundle.sh" "$home/bin/lowtide-bundle"
[ -e "$etc/lowtide.toml" ] || sed "s|= \"/|= \"$prefix/|" "$source/deploy/lowtide.toml" >"$etc/lowtide.toml"
"$home/bin/lowtide-bundle" check

install -D -m 644 "$source/systemd/lowtide.service" "$prefix/etc/systemd/system/lowtide.service"
if [ -z "$prefix" ]; then
    getent passwd lowtide >/dev/null ||
        useradd --system --user-group --groups audio --home-dir /nonexistent --shell /usr/sbin/nologin lowtide
    install -d -m 750 -g lowtide "$etc"
    install -d -m 700 -o lowtide -g lowtide /var/lib/lowtide
    runuser -u lowtide -- "$home/bin/lowtide" --version >/dev/null ||
        fail "The user lowtide cannot run $python. Delete $home/bin, and name another in PYTHON."
    if [ -d /run/systemd/system ]; then
        systemctl daemon-reload
        systemctl enable --quiet lowtide
        systemctl try-restart lowtide
    else
        echo "systemd is not running. Once it is, run: systemctl enable lowtide"
    fi
fi
echo "Lowtide is in $home. Set device_id and broker in $etc/lowtide.toml, then start it."
