# From the repository's root: docker build -f deploy/Dockerfile -t ringwatch:0.2.0 .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/ringwatch && /opt/ringwatch/bin/pip install --no-cache-dir '/source[dask]'

FROM python:3.13-slim
# Compiled kernels are kept by CPU model, so name one that every node can run. On Arm: generic.
ARG CPU=x86-64-v3
ENV PATH=/opt/ringwatch/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/ringwatch \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES=""
COPY --from=build /opt/ringwatch /opt/ringwatch
RUN useradd --uid 10001 --user-group --no-create-home ringwatch \
    && install -d -o ringwatch -g ringwatch -m 700 /var/lib/ringwatch /var/cache/ringwatch
USER 10001:10001
WORKDIR /var/lib/ringwatch
# The demo takes every detector through every step, which compiles their kernels.
RUN ringwatch demo --until-idle --listen 127.0.0.1:0 > /dev/null

# A config file comes before these.
ENV RINGWATCH_DEFAULT_STATE=/var/lib/ringwatch/state \
    RINGWATCH_DEFAULT_HTTP__LISTEN=0.0.0.0:9750
VOLUME /var/lib/ringwatch
EXPOSE 9750
# Not urllib, which would ask HTTP_PROXY.
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9750, timeout=5); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["ringwatch"]
CMD ["run"]
