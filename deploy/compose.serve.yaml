# Two servers for many callers, behind nginx. docs/serving.md shows how to make the token and the certificate.
name: lowtide-serve

# They share one network namespace, so the words travel unencrypted only on its loopback.
x-server: &server
  build: { context: .., dockerfile: deploy/Dockerfile, target: cpu, args: { EXTRAS: "serve,metrics" } }
  restart: unless-stopped
  network_mode: service:network
  init: true
  stop_grace_period: 30s
  environment:
    LOWTIDE_API_TOKEN: ${LOWTIDE_API_TOKEN:?Set it to at least 16 random characters}
    LOWTIDE_MAX_SESSIONS: ${MAX_SESSIONS:-}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Memory holds sound and words: no core dumps and, the two limits being equal, no swap.
  ulimits: { core: 0 }
  mem_limit: 4g
  memswap_limit: 4g

services:
  # A container that restarts gets a new namespace, and leaves the others behind in its old one.
  # So the namespace is that of a container which does nothing, and never has a reason to restart.
  network:
    image: nginx:stable
    entrypoint: [sleep, infinity]
    restart: unless-stopped
    init: true
    stop_signal: SIGTERM
    ports: ["${PUBLISH_ON:-127.0.0.1}:8443:8443"]
    user: nobody
    read_only: true
    cap_drop: [ALL]

  nginx:
    image: nginx:stable
    restart: unless-stopped
    network_mode: service:network
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    secrets:
      - { source: cert, target: /etc/lowtide/proxy.crt }
      - { source: key, target: /etc/lowtide/proxy.key }
    ulimits: { core: 0 }
    mem_limit: 1g
    memswap_limit: 1g

  first:
    <<: *server
    command: [serve, --port, "8751", --device-id, server-1]
    volumes: ["first:/var/lib/lowtide"]

  second:
    <<: *server
    command: [serve, --port, "8752", --device-id, server-2]
    volumes: ["second:/var/lib/lowtide"]

volumes:
  first:
  second:

secrets:
  cert: { file: certs/broker.crt }
  key: { file: certs/broker.key }
