# This image is not built in CI. It installs the same wheel that .ci/check-wheel checks.
#
#   docker build -t wheelgate .
#   docker run -p 8080:8080 -v wheelgate:/data -v "$PWD/etc:/etc/wheelgate:ro" \
#     -e WHEELGATE_APP_ID -e WHEELGATE_PRIVATE_KEY -e WHEELGATE_WEBHOOK_SECRET wheelgate
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/wheelgate \
 && /opt/wheelgate/bin/pip install --no-cache-dir --constraint /source/requirements.txt "/source[pypi]"

FROM python:3.12-slim
COPY --from=build /opt/wheelgate /opt/wheelgate
RUN useradd --uid 10001 wheelgate && install -d -o wheelgate /data
USER 10001
# Without DATABASE_URL, the SQLite file lies here.
WORKDIR /data
VOLUME /data
ENV PATH=/opt/wheelgate/bin:$PATH HOST=0.0.0.0 PORT=8080 WHEELGATE_CONFIG=/etc/wheelgate/server.toml
EXPOSE 8080
HEALTHCHECK CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f'http://127.0.0.1:{os.environ[\"PORT\"]}/healthz')"]
ENTRYPOINT ["wheelgate"]
CMD ["serve"]
