import json


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def report_of(folder):
    return json.loads((folder / "report.json").read_text())
