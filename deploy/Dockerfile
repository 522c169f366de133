# From the repository's root: docker build -f deploy/Dockerfile --target cpu -t lowtide .
FROM python:3.11-slim-bookworm AS base
ARG EXTRAS=metrics
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore ORT_DISABLE_TELEMETRY=1 \
    LOWTIDE_CACHE_DIR=/opt/lowtide/models LOWTIDE_STATE_DIR=/var/lib/lowtide
RUN apt-get update && apt-get install -y --no-install-recommends libportaudio2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --groups audio --home-dir /nonexistent lowtide \
    && install -d -m 700 -o lowtide -g lowtide /var/lib/lowtide
RUN --mount=target=/source pip install "/source[$EXTRAS]"
# The models are in the image, so a container needs no network but its broker.
RUN --mount=type=cache,target=/hub HF_HOME=/hub lowtide prepare --device cpu
COPY LICENSE LICENSE-WEIGHTS deploy/NOTICES.md /usr/share/doc/lowtide/
VOLUME /var/lib/lowtide
ENTRYPOINT ["lowtide"]
CMD ["run"]

# CUDA comes in NVIDIA's wheels; the host needs only the driver and NVIDIA's Container Toolkit.
FROM base AS cuda
# CUDA compiles kernels for the GPU at the first start, and would do so at every start with nowhere to keep them.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility CUDA_CACHE_PATH=/var/cache/lowtide/cuda
RUN install -d -m 700 -o lowtide -g lowtide /var/cache/lowtide
VOLUME /var/cache/lowtide
RUN --mount=target=/source /source/scripts/install-cuda python
# A build sees no GPU, so `prepare` would skip the float encoder that CUDA needs.
RUN --mount=type=cache,target=/hub HF_HOME=/hub python -c "\
from lowtide.config import Settings; \
from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle; \
from lowtide.bundle.cache import prepared_encoder; \
prepared_encoder(Bundle.open(DEFAULT_BUNDLE), Settings().cache_dir, 'cuda')"
USER lowtide

FROM base AS cpu
USER lowtide
