# From the repository's root:
#   docker build -f deploy/Dockerfile --target solver -t mpcloop-solver .
#   docker build -f deploy/Dockerfile --target learner -t mpcloop-learner .

FROM python:3.11-slim-bookworm AS build
WORKDIR /opt/source
COPY pyproject.toml README.md ./
COPY clients/python clients/python
COPY services services
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir .

FROM build AS build-learner
# PyPI's torch would bring gigabytes of CUDA.
RUN /opt/venv/bin/pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch
RUN /opt/venv/bin/pip install --no-cache-dir '.[lqr,bayesian]'

# Only /tmp is written to, so the root file system can be read-only.
FROM python:3.11-slim-bookworm AS runtime
ENV PATH=/opt/venv/bin:$PATH \
    HOME=/tmp \
    MPCLOOP_CACHE=/tmp/mpcloop \
    MPCLOOP_LOG_FORMAT=json \
    PYTHONUNBUFFERED=1
USER 10001:10001
ENTRYPOINT ["mpcloop"]

FROM runtime AS learner
COPY --from=build-learner /opt/venv /opt/venv
CMD ["learner"]

FROM runtime AS solver
COPY --from=build /opt/venv /opt/venv
ENV MPCLOOP_GRPC=0.0.0.0:50051 \
    MPCLOOP_HTTP=0.0.0.0:8000
EXPOSE 50051 8000
HEALTHCHECK --interval=5s --start-period=5m \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["solver"]
