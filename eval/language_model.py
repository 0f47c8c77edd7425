"""lm-eval's own command, with a `hybridmem` model. Importing this registers the model."""

from hybridmem.eval.systems._lm_eval import Hybridmem

__all__ = ["Hybridmem"]

if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()
