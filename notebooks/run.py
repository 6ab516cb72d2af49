"""Executes notebooks, all of them by default: `python notebooks/run.py [--write] [PATH ...]`."""

import argparse
import time
from pathlib import Path

import nbclient
import nbformat


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--write", action="store_true", help="store the new outputs")
    arguments = parser.parse_args()
    for path in arguments.paths or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook, start = nbformat.read(path, as_version=4), time.perf_counter()
        nbclient.NotebookClient(notebook, record_timing=False, startup_timeout=300).execute()
        print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)
        if arguments.write:
            nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
