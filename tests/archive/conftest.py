import os
import uuid

import pytest

import pystore as ps
from tests.archive import server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with server.running_server(tmp_path_factory.mktemp("s3")) as running:
        yield running


class S3:
    """One test's prefix in the bucket, and its own relay."""

    def __init__(self, relay, client, path):
        self.relay, self.path, self._client = relay, path, client
        self._prefix = uuid.uuid4().hex
        self.url = f"s3://{server.BUCKET}/{self._prefix}"
        self.options = {
            "access_key": server.ACCESS_KEY,
            "secret_key": server.SECRET_KEY,
            "region": server.REGION,
            "endpoint_override": f"http://127.0.0.1:{relay.server_address[1]}",
        }

    def open(self, path=None, storage=(), **options):
        """A new handle, and so a cold cache."""
        storage = {**self.options, **dict(storage)}
        return ps.open(path or self.path, storage_options=storage, **options)

    def seen(self):
        """The bytes and the requests since the last call."""
        requests, self.relay.requests = self.relay.requests, []
        return sum(request.bytes for request in requests), len(requests)

    def objects(self):
        found = self._client.list_objects_v2(Bucket=server.BUCKET, Prefix=self._prefix + "/")
        return {o["Key"]: o["Size"] for o in found.get("Contents", []) if o["Key"][-1] != "/"}

    def get(self, key):
        return self._client.get_object(Bucket=server.BUCKET, Key=key)["Body"].read()

    def put(self, key, data):
        self._client.put_object(Bucket=server.BUCKET, Key=key, Body=data)

    def delete(self, key):
        self._client.delete_object(Bucket=server.BUCKET, Key=key)


@pytest.fixture
def s3(tmp_path, monkeypatch, request):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    port, client = request.getfixturevalue("s3_server")
    with server.Relay(port) as relay:
        yield S3(relay, client, tmp_path / "db")
