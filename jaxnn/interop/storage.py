"""Saving and loading: one npz file, with a JSON header and no pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import equinox as eqx
import numpy as np

from jaxnn.core.checks import ENABLE_X64, float_dtype, is_traced
from jaxnn.core.memory import require_memory
from jaxnn.interop.description import Describer, Rebuilder, RequestError
from jaxnn.interop.files import checked_path, replacing
from jaxnn.interop.rounding import precision
from jaxnn.networks.network import Network, output_shape

FORMAT, VERSION = "jaxnn", 1
HEADER = "header"
ZIP_SIGNATURE = b"PK\x03\x04"
MALFORMED = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def save(path: Any, network: Any) -> None:
    """Write a network, a feature map or a whole `Solution` to exactly `path`.

    Arrays keep every bit. A failed save leaves an existing file as it was. Your own activation,
    function or class is saved by name, and `load` asks for it again.
    """
    if not isinstance(network, eqx.Module):
        raise TypeError(
            f"save(path, network) takes a network or a Solution, got {type(network).__name__}"
        )
    if is_traced(network):
        raise TypeError("save writes a file, so it cannot run under jit, vmap or grad")
    describe = Describer()
    header = {
        "format": FORMAT,
        "version": VERSION,
        "precision": float_dtype().name,
        "content": describe(network, "network"),
    }
    members: dict[str, Any] = {HEADER: np.bytes_(json.dumps(header))}
    with replacing(path) as file:
        np.savez(file, *describe.arrays, **members)


def load(path: Any, *, custom: Mapping[str, Any] | None = None, dtype: Any = None) -> Any:
    """What `save` wrote to `path`. No code in the file is run.

    `custom` maps the names of your own activations, functions and classes to the objects. A
    float64 file needs JAX in float64, unless `dtype="float32"` allows it to be rounded.
    """
    dtype = None if dtype is None else precision(dtype)
    if dtype is not None and dtype.itemsize > float_dtype().itemsize:
        raise ValueError(f"dtype is float64, but JAX is set to 32 bits: {ENABLE_X64}")
    if not isinstance(custom, Mapping | None):
        raise TypeError(f"custom must be a dict such as {{'swish': swish}}, got {custom!r:.80}")
    with checked_path(path).open("rb") as file:
        try:
            header, arrays = _read(file)
            rebuild = Rebuilder(arrays, custom or {}, dtype, header["precision"] == "float64")
            loaded = rebuild(header["content"])
            _require_usable(loaded)
        except RequestError as cause:
            raise ValueError(f"cannot load {path}: {cause}") from None
        except MALFORMED as cause:
            raise ValueError(f"cannot load {path}: it is truncated or damaged ({cause})") from cause
    return loaded


def _read(file: BinaryIO) -> tuple[Any, list[np.ndarray]]:
    foreign = RequestError("it is not a file written by jaxnn.save")
    start = file.read(len(ZIP_SIGNATURE))
    if not ZIP_SIGNATURE.startswith(start):
        raise foreign
    with zipfile.ZipFile(file) as archive:
        if f"{HEADER}.npy" not in archive.namelist():
            raise foreign
        _require_room(sum(member.file_size for member in archive.infolist()))

        def member(name: str) -> np.ndarray:
            with archive.open(f"{name}.npy") as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
                # The checksum is compared only at the end of a member.
                if stream.read(1):
                    raise ValueError(f"{name} is longer than its shape says")
                return array

        text = member(HEADER).tobytes()
        header = json.loads(text) if text.startswith(b"{") else {}
        if header.get("format") != FORMAT:
            raise foreign
        if header["version"] > VERSION:
            raise RequestError(
                f"it has format version {header['version']}, from a newer jaxnn, and this one "
                f"reads up to version {VERSION}: upgrade jaxnn"
            )
        return header, [member(f"arr_{i}") for i in range(len(archive.namelist()) - 1)]


def _require_room(size: int) -> None:
    try:
        require_memory("it", 2 * size // float_dtype().itemsize)
    except ValueError as cause:
        raise RequestError(str(cause)) from None


def _require_usable(loaded: Any) -> None:
    """Refuse a network whose arrays do not fit together, by tracing a call."""
    if not isinstance(loaded, eqx.Module):
        raise ValueError("it holds no network")
    # A stack of networks from vmap has a leading axis on every array, and cannot be called.
    if isinstance(loaded, Network) and np.ndim(getattr(loaded, "center", ())) <= 1:
        output_shape(loaded)
