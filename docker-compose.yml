# docker compose up --build --detach --wait     then open http://127.0.0.1:8000
# docker compose exec api cat /data/api-key     the generated key, if MIEN_API_KEYS is not set
# docker compose up --detach --scale worker=3   more workers
# Put other MIEN_* settings in a file named .env in this directory.
name: mien

x-mien: &mien
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  env_file:
    - path: .env
      required: false
  environment:
    MIEN_API_KEYS: ${MIEN_API_KEYS:-}
    MIEN_DATA_DIR: /data
    MIEN_HEARTBEAT_FILE: /tmp/heartbeat
    MIEN_REDIS_URL: ${MIEN_REDIS_URL:-unix:///run/redis/redis.sock}
  volumes:
    - data:/data
    - socket:/run/redis
  depends_on:
    redis:
      condition: service_healthy

services:
  api:
    <<: *mien
    command: [mien, api, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:${MIEN_PORT:-8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  worker:
    <<: *mien
    command: [mien, worker]
    healthcheck:
      test: [CMD-SHELL, "find /tmp/heartbeat -mmin -1 | grep -q ."]
      interval: 10s
      timeout: 5s
      start_period: 60s

  # Every user of the host can reach a container's port, so Redis listens only on a socket.
  redis:
    image: docker.io/library/redis:8-alpine
    restart: unless-stopped
    network_mode: none
    entrypoint: [sh, -c, 'sh /maintain_redis.sh prepare /data && exec docker-entrypoint.sh "$$@"', sh]
    command: [
      redis-server, --port, "0", --unixsocket, /run/redis/redis.sock, --unixsocketperm, "666",
      --dir, /data, --save, "", --appendonly, "yes", --appendfsync, always,
      --maxmemory-policy, noeviction,
    ]
    volumes:
      - ./service/mien_service/server/maintain_redis.sh:/maintain_redis.sh:ro,z
      - redis:/data
      - socket:/run/redis
    healthcheck:
      test: [CMD-SHELL, "sh /maintain_redis.sh reserve /data; redis-cli -s /run/redis/redis.sock ping | grep -q PONG"]
      interval: 2s
      timeout: 5s
      start_period: 60s

volumes:
  data:
  redis:
  socket:
    driver_opts: {type: tmpfs, device: tmpfs, o: "size=1m,mode=1777"}
