# docs/deployment.md explains this file, and the three secrets that it needs in .env.
name: mpcloop

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-problem: &problem
  - ${MPCLOOP_PROBLEM:-./deploy/problem.py}:/problems/problem.py:ro

x-environment: &environment
  MPCLOOP_FILES: /problems/problem.py
  MPCLOOP_STORE: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379

services:
  redis:
    <<: *confined
    image: redis:7.2-alpine
    user: redis
    command: [redis-server, /etc/redis.conf, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - ./deploy/redis.conf:/etc/redis.conf:ro
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 5m

  solver:
    <<: *confined
    build: { context: ., dockerfile: deploy/Dockerfile, target: solver }
    environment:
      <<: *environment
      MPCLOOP_PLANT_TOKEN: ${MPCLOOP_PLANT_TOKEN:?set it in .env}
      MPCLOOP_OPERATOR_TOKEN: ${MPCLOOP_OPERATOR_TOKEN:?set it in .env}
      MPCLOOP_RETENTION: ${MPCLOOP_RETENTION:-256MiB}
    volumes: *problem
    deploy:
      replicas: 2
    stop_grace_period: 30s
    depends_on:
      redis: { condition: service_healthy }

  learner:
    <<: *confined
    build: { context: ., dockerfile: deploy/Dockerfile, target: learner }
    environment:
      <<: *environment
      MPCLOOP_APPROVE: ${MPCLOOP_APPROVE:-auto}
    volumes: *problem
    cpu_shares: 128 # solvers have deadlines, and come first
    depends_on:
      redis: { condition: service_healthy }

  nginx:
    <<: *confined
    image: nginxinc/nginx-unprivileged:1.28-alpine
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    ports:
      - ${MPCLOOP_PUBLISH:-127.0.0.1}:50051:50051
      - ${MPCLOOP_PUBLISH:-127.0.0.1}:8000:8000
    depends_on:
      solver: { condition: service_healthy }

  plant:
    <<: *confined
    profiles: [demo]
    build: { context: ., dockerfile: deploy/Dockerfile, target: solver }
    entrypoint: [python, /opt/plant.py, "nginx:50051"]
    init: true
    environment:
      MPCLOOP_PLANT_TOKEN: ${MPCLOOP_PLANT_TOKEN}
    volumes:
      - ./deploy/plant.py:/opt/plant.py:ro
    healthcheck:
      disable: true
    depends_on: [nginx]

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    read_only: false # Compose copies the secret into the container
    secrets: [plant_token]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090

secrets:
  plant_token:
    environment: MPCLOOP_PLANT_TOKEN

volumes:
  redis:
  prometheus:
