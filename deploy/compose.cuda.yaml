# docker compose -f compose.yaml -f compose.cuda.yaml up
services:
  lowtide:
    build: { target: cuda }
    volumes: ["kernels:/var/cache/lowtide"]
    mem_limit: 8g
    memswap_limit: 8g
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  kernels:
