"""One package per paper. More papers can be in a `papers` directory anywhere on `sys.path`."""

import pkgutil

from common.utils.interrupts import install_interrupt_handler

install_interrupt_handler()

__path__ = pkgutil.extend_path(__path__, __name__)
