# UNBUILT: this has not been run through a container engine. Set it up as docs/deployment.md says.

name: crosscam

services:
  app:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      CROSSCAM_DATABASE_URL: postgresql://crosscam@database/crosscam
      # Kept out of the URL, where some characters would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
      CROSSCAM_TIME_ZONE: ${TIME_ZONE:?Set it in deploy/.env, like Europe/Paris}
    ports:
      - 127.0.0.1:8501:8501
    volumes:
      - app:/var/lib/crosscam
      # Recordings to import where they lie:
      # - /srv/footage:/media/footage:ro
    depends_on:
      database:
        condition: service_healthy
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

  database:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: crosscam
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # On its first start, the server listens only on a socket until it is set up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=crosscam]
      interval: 5s
      retries: 24
    restart: unless-stopped
    shm_size: 1gb

volumes:
  app:
  database:
