"""Tables, spec files and saved fits. Each name loads on first use, so that a spec file does not wait for pandas."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
