"""Debian's libfann, through ctypes."""

import ctypes
import ctypes.util
import os
import sys
import tempfile

import numpy as np


def load_fann() -> ctypes.CDLL:
    path = ctypes.util.find_library("floatfann")
    if not path:
        sys.exit("FANN is missing: apt install libfann2")
    library = ctypes.CDLL(path)
    library.fann_create_shortcut_array.restype = ctypes.c_void_p
    library.fann_read_train_from_file.restype = ctypes.c_void_p
    library.fann_train_epoch.restype = ctypes.c_float
    return library


def fann_data(library: ctypes.CDLL, inputs: np.ndarray, targets: np.ndarray) -> ctypes.c_void_p:
    with tempfile.NamedTemporaryFile() as file:
        header = f"{len(inputs)} {inputs.shape[1]} {targets.shape[1]}"
        np.savetxt(file.name, np.hstack([inputs, targets]), fmt="%.7g", header=header, comments="")
        return ctypes.c_void_p(library.fann_read_train_from_file(os.fsencode(file.name)))


def shortcut_network(library: ctypes.CDLL, layers: list[int]) -> ctypes.c_void_p:
    """Each layer reads all those before it."""
    sizes = np.array(layers, dtype=np.uint32)
    return ctypes.c_void_p(library.fann_create_shortcut_array(len(sizes), sizes.ctypes))
