FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN ["bash", "-ec", "source scripts/lib.sh; install_forefault /opt/forefault --no-cache-dir ."]

FROM python:3.11-slim-bookworm
RUN useradd --system --uid 10001 --user-group --home-dir /var/lib/forefault forefault \
    && install -d -o forefault -g forefault /var/lib/forefault
COPY --from=build /opt/forefault /opt/forefault
ENV PATH=/opt/forefault/bin:$PATH STATE_DIRECTORY=/var/lib/forefault
USER 10001
VOLUME /var/lib/forefault
EXPOSE 8464 9464
HEALTHCHECK --start-period=1m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz', timeout=10)"]
ENTRYPOINT ["forefault"]
# Loopback inside a container is out of everyone's reach. Publishing the port decides who can see it.
CMD ["run", "--set", "metrics.host=0.0.0.0"]
