"""AutoML for people, sessions and devices that a model was not trained on.

The public names are listed in `__init__.pyi`. Each loads on first use, because importing torch takes seconds.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
