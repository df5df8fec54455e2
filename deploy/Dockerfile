# UNBUILT: this has not been run through a container engine.
# From the top of the checkout: docker build --file deploy/Dockerfile --tag crosscam .

FROM python:3.11-slim-bookworm

# OpenCV needs these even without a display.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*

RUN --mount=target=/source --mount=type=cache,target=/root/.cache/pip pip install "/source[s3]"

RUN useradd --create-home --home-dir /var/lib/crosscam --uid 1000 crosscam
USER crosscam
WORKDIR /var/lib/crosscam
VOLUME /var/lib/crosscam

EXPOSE 8501
HEALTHCHECK --start-period=60s CMD ["python", "-c", \
    "import urllib.request as web; web.urlopen('http://127.0.0.1:8501/healthz')"]
ENTRYPOINT ["crosscam"]
CMD ["serve", "--host", "0.0.0.0"]
