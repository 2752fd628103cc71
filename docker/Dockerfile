# From the checkout's root:
#   docker build -f docker/Dockerfile --target cpu -t gbdt-gpu:cpu .
#   docker build -f docker/Dockerfile --target cuda -t gbdt-gpu:cuda .
# docs/cloud.md has the build arguments.

# Any Debian-like image with Python 3.11 and its venv module.
ARG BASE=docker.io/library/python:3.11.14-slim-bookworm

FROM ${BASE} AS base
# /tmp is the one place where any user can write.
ENV PATH=/opt/gbdt/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    GBDT_GPU_PRECOMPILED=/opt/gbdt/precompiled \
    XDG_CACHE_HOME=/tmp/cache \
    PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 1000 gbdt && install -d -o gbdt -g gbdt /data \
    && python3 -m venv /opt/gbdt
WORKDIR /data
ENTRYPOINT ["gbdt-gpu"]
COPY docker/install.sh /opt/gbdt/pins/

# The dependencies, which change only with their pins. The optional secret is for a network whose
# proxy has a certificate authority of its own.
FROM base AS cpu-packages
COPY docker/pins/cpu.txt /opt/gbdt/pins/
RUN --mount=type=secret,id=pip-cert sh /opt/gbdt/pins/install.sh cpu.txt

FROM cpu-packages AS cuda-packages
ARG CUDA_EXTRA=cuda13
COPY docker/pins/${CUDA_EXTRA}.txt /opt/gbdt/pins/cuda.txt
RUN --mount=type=secret,id=pip-cert sh /opt/gbdt/pins/install.sh cuda.txt
# CuPy cannot be imported unless its cache's folder exists or can be made, though it stays empty.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    CUPY_CACHE_DIR=/tmp \
    GBDT_GPU_EXPECTED=1

FROM base AS wheel
COPY docker/pins/build.txt /opt/gbdt/pins/
RUN --mount=type=secret,id=pip-cert sh /opt/gbdt/pins/install.sh build.txt
COPY . /src
RUN cd /src && hatchling build --target wheel

# Each of these two leaves in /out what it adds to its image. Asking for the extras without an
# index fails if the pins have fallen behind pyproject.toml.
FROM cpu-packages AS cpu-build
COPY --from=wheel /src /src
RUN --mount=type=cache,target=/var/cache/gbdt \
    pip install --quiet --no-index --no-compile --no-warn-script-location --root /out \
        --find-links /src/dist 'gbdt-gpu[dask,s3]' \
    && python -m compileall -q --invalidation-mode unchecked-hash -s /out -p / /out \
    && cp -a /out/opt / \
    && python /src/docker/precompile.py cpu /var/cache/gbdt /out/opt/gbdt/precompiled

FROM cuda-packages AS cuda-build
ARG CUDA_EXTRA=cuda13
ARG ARCHITECTURES="75 80 86 89 90 100 120"
COPY --from=cpu-build /out /out
COPY --from=wheel /src /src
RUN --mount=type=cache,target=/var/cache/gbdt \
    cp -a /out/opt / && pip install --quiet --no-index "gbdt-gpu[${CUDA_EXTRA}]" \
    && python /src/docker/precompile.py cuda /var/cache/gbdt /out/opt/gbdt/precompiled \
        ${ARCHITECTURES}

FROM cpu-packages AS cpu
COPY --from=cpu-build /out /
USER 1000:1000

FROM cuda-packages AS cuda
COPY --from=cuda-build /out /
USER 1000:1000
