"""Files that people take for logs, and that hold none or have a format which is not read."""

from pathlib import Path

from tallyrec.errors import DataError
from tallyrec.io.table import Input

_MAX_INDEX_BYTES = 1 << 26
_PICKLE = "a Python pickle, which is not opened because it can run code. Save the log as Parquet or CSV"
_FORMATS = {
    b"ARROW1\0\0": "an Arrow (Feather) file. Save it as Parquet, or load it and pass the table",
    b"\x93NUMPY": "a NumPy array. Save it with scipy.sparse.save_npz(path, scipy.sparse.csr_array(array))",
    b"\x80\x04\x95": _PICKLE,
    b"\x80\x05\x95": _PICKLE,
    b"\x89HDF": "an HDF5 file. Save the log as Parquet or CSV",
}


def is_model_file(path: Path) -> bool:
    """Whether a file starts as models and checkpoints do: with the length of a JSON index that names us."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        return length <= _MAX_INDEX_BYTES and b'"tallyrec"' in file.read(length)


def refuse_foreign(input_: Input) -> None:
    """Refuse such a file by saying what it is."""
    if is_model_file(input_.path):
        raise DataError(
            f"{input_.origin} is a tallyrec model or checkpoint, not a table. A model opens with "
            "tallyrec.load, and the command tallyrec inspect describes it."
        )
    for signature, description in _FORMATS.items():
        if input_.signature.startswith(signature):
            raise DataError(f"{input_.origin} is {description}.")
