"""Compiling .proto files, with the protoc that comes in grpcio-tools."""

import base64
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import google.type.date_pb2
import grpc_tools  # noqa: F401  (so that its absence is found here, and not by the process below)
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError

_MAIN = "streamclust-schema.proto"
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
_WARNING = re.compile(r"(?i)warning|^W\d{4} ")
# What a schema may import without a reference, beside protoc's own: Confluent's and Google's types.
_BUILT_IN = (
    Path(__file__).with_name("protos"),
    Path(google.type.date_pb2.__file__).parents[2],
)


def compile_text(schema: str, references: dict[str, str]) -> Any:
    """The schema's descriptor. `references` are by the names that they are imported under.

    Some registries serve a file as its producer registered it, which may be compiled, in base64.
    """
    compiled = descriptor_pb2.FileDescriptorSet()
    with tempfile.TemporaryDirectory(prefix="streamclust-") as name:
        folder = Path(name).resolve()
        for imported, text in (references | {_MAIN: schema}).items():
            if not (path := (folder / imported).resolve()).is_relative_to(folder):
                raise ValueError(f"it imports {imported!r}, which is no relative path")
            if imported.startswith("google/protobuf/"):
                continue
            try:
                if _BASE64.fullmatch(text):
                    compiled.file.add().MergeFromString(base64.b64decode(text))
                    compiled.file[-1].name = imported
                else:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(text, "utf-8")
            except DecodeError as error:
                raise ValueError(f"{imported} is neither text nor compiled: {error}") from None
        return _compile(_MAIN, [folder], compiled.SerializeToString())


def compile_file(path: Path) -> Any:
    """Imports are looked for beside the file, and then in each folder above it."""
    return _compile(str(path.resolve()), list(path.resolve().parents))


def from_descriptor_set(data: bytes) -> Any:
    """The last file of the set, as protoc puts a file after those that it imports."""
    pool = descriptor_pool.DescriptorPool()
    try:
        files = descriptor_pb2.FileDescriptorSet.FromString(data).file
        return [pool.AddSerializedFile(file.SerializeToString()) for file in files][-1]
    except (DecodeError, TypeError, IndexError) as error:
        raise ValueError(f"it is no descriptor set made with --include_imports: {error}") from None


def _compile(file: str, roots: list[Path], compiled: bytes = b"") -> Any:
    """In a process of its own, as protoc writes its complaints to standard error."""
    with tempfile.TemporaryDirectory(prefix="streamclust-") as folder:
        given, out = Path(folder, "given"), Path(folder, "out")
        given.write_bytes(compiled)
        imports = os.pathsep.join(map(str, [*roots, *_BUILT_IN]))
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", f"--proto_path={imports}"]
        command += [f"--descriptor_set_in={given}", "--include_imports", f"-o{out}", file]
        done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines()
            errors = [line for line in lines if not _WARNING.search(line)]
            raise ValueError(errors[0] if errors else "protoc failed")
        return from_descriptor_set(out.read_bytes())
