# One device and its broker. docs/deployment.md shows how to make the certificates first.
name: lowtide

services:
  mosquitto:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    working_dir: /mosquitto/data # with no persistence_location, it saves here
    ports: ["${PUBLISH_ON:-127.0.0.1}:8883:8883"]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./lowtide.acl:/etc/mosquitto/lowtide.acl:ro
      - queue:/mosquitto/data
    secrets:
      - { source: ca, target: /etc/mosquitto/certs/ca.crt }
      - { source: broker-cert, target: /etc/mosquitto/certs/broker.crt }
      - { source: broker-key, target: /etc/mosquitto/certs/broker.key }

  lowtide:
    build: { context: .., dockerfile: deploy/Dockerfile, target: cpu }
    restart: unless-stopped
    depends_on: [mosquitto]
    init: true
    stop_grace_period: 30s
    environment:
      LOWTIDE_BROKER: mqtts://mosquitto
      LOWTIDE_DEVICE_ID: ${DEVICE:-kiosk-1}
      LOWTIDE_INPUT: ${INPUT:-mic}
      LOWTIDE_CA_FILE: /run/secrets/ca
      LOWTIDE_CERT_FILE: /run/secrets/device-cert
      LOWTIDE_KEY_FILE: /run/secrets/device-key
    secrets: [ca, device-cert, device-key]
    # `devices` would list the cards once, and miss a microphone that is plugged in again. 116 is ALSA.
    volumes: ["/dev/snd:/dev/snd", "state:/var/lib/lowtide"]
    device_cgroup_rules: ["c 116:* rw"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Memory holds sound and words: no core dumps and, the two limits being equal, no swap.
    ulimits: { core: 0 }
    mem_limit: 4g
    memswap_limit: 4g

volumes:
  queue:
  state:

secrets:
  ca: { file: certs/ca.crt }
  broker-cert: { file: certs/broker.crt }
  broker-key: { file: certs/broker.key }
  device-cert: { file: "certs/${DEVICE:-kiosk-1}.crt" }
  device-key: { file: "certs/${DEVICE:-kiosk-1}.key" }
