from ..fixtures import limit_blas  # noqa: F401
