"""Small projects, and a package index on disk from which their environments are built."""

import zipfile

PYPROJECT = """
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"

[project]
name = "flowers"
version = "1.2"
dependencies = ["tiny"]
optional-dependencies = {train = ["extra"]}
scripts = {flowers-train = "flowers:main"}
"""
FLOWERS = """
def main():
    import importlib.metadata as metadata, os
    assert __file__.startswith(os.getcwd()), "this is not the run's copy"
    print("first", *(metadata.version(name) for name in ("flowers", "tiny", "extra")))
"""


def add_wheel(index, name, version, metadata=""):
    """Puts a wheel with one empty package into the folder of an index."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    (index / name).mkdir(parents=True, exist_ok=True)
    files = {
        f"{module.removesuffix('_cpu')}/__init__.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
    }
    with zipfile.ZipFile(index / name / f"{module}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{p},,\n" for p in [*files, f"{info}/RECORD"]))
    links = (f'<a href="{path.name}">{path.name}</a>' for path in (index / name).glob("*.whl"))
    (index / name / "index.html").write_text("\n".join(links))
