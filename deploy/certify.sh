#!/bin/sh
# Issue a certificate from a private CA, which is made on first use. Both go in $CERTS, or deploy/certs.
set -eu
umask 077
fail() { echo "certify.sh: $*" >&2; exit 1; }
case ${1:-}:$# in
    broker:2) name=broker use=serverAuth names=$2 ;;
    client:2) name=$2 use=clientAuth names=DNS:$2 ;;
    *) fail "Usage: certify.sh broker DNS:HOST[,IP:ADDRESS...] | client NAME" ;;
esac
# The name becomes a level of a topic.
case $name in '' | ca | [!A-Za-z0-9]* | *[!A-Za-z0-9._-]*) fail "'$name' cannot be a client's name." ;; esac
certs=${CERTS:-$(dirname "$0")/certs}
mkdir -p "$certs"
cd "$certs"
[ ! -e "$name.crt" ] || fail "$certs/$name.crt exists. Move it aside to issue another."

issue() {
    file=$1
    shift
    said=$(openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
        -keyout "$file.key" -out "$file.crt" -addext subjectKeyIdentifier=hash "$@" 2>&1) || fail "$said"
    chmod 644 "$file.crt"
}
[ -e ca.crt ] || issue ca -subj "/CN=Lowtide CA" -days 7300 \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign,cRLSign
issue "$name" -subj "/CN=$name" -days 1825 -CA ca.crt -CAkey ca.key -addext authorityKeyIdentifier=keyid \
    -addext basicConstraints=CA:FALSE -addext "extendedKeyUsage=$use" -addext "subjectAltName=$names"
echo "Issued $certs/$name.crt and its key, for five years."
