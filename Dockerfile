# Any Debian-like image with Python 3.14 and its venv module will do.
ARG BASE_IMAGE=docker.io/library/python:3.14-slim-trixie

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 ORT_DISABLE_TELEMETRY=1
COPY requirements/image.txt /src/requirements.txt
RUN python3 -m venv /opt/mien && /opt/mien/bin/pip install --requirement /src/requirements.txt
COPY . /src
RUN /opt/mien/bin/pip install --no-deps /src && /opt/mien/bin/pip uninstall --yes pip

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --create-home mien && install -d -o mien -g mien -m 700 /data
COPY --from=build /opt/mien /opt/mien
ENV PATH=/opt/mien/bin:/usr/local/bin:/usr/bin:/bin \
    MIEN_DATA_DIR=/data \
    MIEN_CACHE_DIR=/data/cache \
    NUMBA_CACHE_DIR=/data/kernels \
    ORT_DISABLE_TELEMETRY=1
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
CMD ["mien", "api", "--host", "0.0.0.0"]
