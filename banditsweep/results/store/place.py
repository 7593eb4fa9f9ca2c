"""A local folder or an S3 prefix, with the few operations that the store needs, each all or nothing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl

from pyarrow import fs

from banditsweep.durable import write_whole
from banditsweep.errors import InputError, suggest

# Files are made here and then renamed. Parquet readers skip folders that start with an underscore.
SCRATCH = "store/_scratch"
S3_OPTIONS = ("endpoint_override", "scheme", "region")


class StoreError(InputError):
    """The disk or the bucket failed. What was stored before is intact."""


class Place:
    """Names are relative to the folder, with forward slashes."""

    url: str  # for messages
    root: str  # its path on `filesystem`
    filesystem: fs.FileSystem

    def __init__(self, out: str | Path) -> None:
        text = os.fspath(out)
        if not text:
            raise InputError("The output folder's name is empty. Give a path or s3://bucket/prefix.")
        self.is_local = "://" not in text
        if self.is_local:
            self.url = str(Path(text).expanduser())
            self.root = Path(self.url).resolve().as_posix()
            self.filesystem = fs.LocalFileSystem()
        else:
            self.root, options = _parse_s3(text)
            self.url = f"s3://{self.root}"
            with self.failing("reach"):
                self.filesystem = _connect_s3(self.root.partition("/")[0], options)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    @contextmanager
    def failing(self, verb: str, name: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            way_out = (
                "Check the path, its permissions and the free space."
                if self.is_local
                else "Check that the bucket exists and is reachable, and the AWS_* environment variables."
            )
            place = f"{self.url}/{name}" if name else self.url
            reason = os.strerror(error.errno) if self.is_local and error.errno else str(error).rstrip(".")
            raise StoreError(f"Cannot {verb} {place}: {reason}. {way_out}") from error

    def read(self, name: str) -> bytes | None:
        """The file's bytes, or None if there is no such file."""
        with self.failing("read", name):
            try:
                with self.filesystem.open_input_file(self.path(name)) as file:
                    return file.read()
            except (FileNotFoundError, NotADirectoryError):
                return None

    def names(self, folder: str = "") -> list[str]:
        """What lies directly in a folder, which need not exist."""
        selector = fs.FileSelector(self.path(folder).rstrip("/"), allow_not_found=True)
        with self.failing("list", folder):
            return sorted(info.base_name for info in self.filesystem.get_file_info(selector))

    def write(self, name: str, data: bytes) -> None:
        """Make or replace a file. A reader meets the old bytes or the new ones, whenever this is stopped."""
        with self.failing("write", name):
            if not self.is_local:
                with self.filesystem.open_output_stream(self.path(name), compression=None) as stream:
                    stream.write(data)
                return
            target, draft = Path(self.path(name)), Path(self.path(SCRATCH), secrets.token_hex(8))
            for folder in (draft.parent, target.parent):
                if not folder.is_dir():
                    folder.mkdir(parents=True, exist_ok=True)
            write_whole(target, draft, data)

    def move(self, name: str, new_name: str) -> None:
        with self.failing("move", name):
            if self.is_local:
                Path(self.path(new_name)).parent.mkdir(exist_ok=True)
            self.filesystem.move(self.path(name), self.path(new_name))

    def delete(self, name: str) -> None:
        with self.failing("delete", name), suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))


def _parse_s3(url: str) -> tuple[str, dict[str, str]]:
    """The path and the options of an S3 address. No message repeats the address: it may hold a secret."""
    scheme, _, rest = url.partition("://")
    if scheme != "s3":
        raise InputError(f"A folder is a local path or s3://bucket/prefix; {scheme}:// is not supported.")
    path, _, query = rest.partition("?")
    options = dict(parse_qsl(query))
    bucket = path.partition("/")[0]
    if ":" in bucket or "@" in bucket or "@" in options.get("endpoint_override", ""):
        raise InputError(
            "An S3 address must not hold credentials or a port. Set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL for a server of your own."
        )
    if not bucket or "//" in path:
        raise InputError("An S3 address is s3://bucket/prefix, with no empty part.")
    for key in options.keys() - S3_OPTIONS:
        raise InputError(f"An S3 address has no option {key!r}. {suggest(key, S3_OPTIONS)}")
    return path.rstrip("/"), options


def _connect_s3(bucket: str, options: dict[str, str]) -> fs.FileSystem:
    variables = os.environ
    endpoint = (
        options.get("endpoint_override")
        or variables.get("AWS_ENDPOINT_URL_S3")
        or variables.get("AWS_ENDPOINT_URL")
    )
    region = options.get("region") or variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        scheme=options.get("scheme"),
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        connect_timeout=3,
        request_timeout=8,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=2),
        # One PUT for a small file, where a multipart upload would take three requests.
        allow_delayed_open=True,
    )
