import re
import subprocess
from pathlib import Path

GLIBC = re.compile(r"lib(c|dl|m|mvec|pthread|resolv|rt|util)\.so")


def libraries_of(program, **options):
    """Where the loader finds each library of a program, apart from glibc's."""
    found = re.findall(
        r"(\S+) => (.+) \(", subprocess.check_output(["ldd", program], text=True, **options)
    )
    return {name: Path(path).resolve() for name, path in found if not GLIBC.match(name)}
