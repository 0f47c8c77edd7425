"""Maps the top-level folders into the package, so that a wheel is whole even where git has no symlinks."""

from setuptools import find_packages, setup

MAPPED = {f"hybridmem.{name}": name for name in ("kernels", "configs", "train", "eval")}

setup(
    packages=sorted({*find_packages("src"), *MAPPED, *(f"hybridmem.eval.{name}" for name in find_packages("eval"))}),
    package_dir={"": "src", **MAPPED},
    package_data={"": ["*.yaml", "*.html", "data/*", "inits/*", "deepspeed/*", "recipes/*", "py.typed"]},
)
