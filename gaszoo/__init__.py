"""A Lightning model zoo for natural-gas networks."""

from pathlib import Path

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi are imported on first use, so `import gaszoo` costs no pandas or torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# In a checkout, datamodules/ and recipes/ lie beside this package rather than inside it.
if not Path(__file__).with_name("recipes").is_dir():
    __path__.append(str(Path(__file__).parent.parent))
