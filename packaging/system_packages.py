"""Qt's system libraries: `check` says what to install if Qt cannot load, and `list` prints what the tests need."""

import sys

from workbench.core.errors import InputError
from workbench.ui.start import QT_PACKAGES, require_qt

if sys.argv[1] == "list":
    print(QT_PACKAGES)
else:
    try:
        require_qt()
    except InputError as error:
        sys.exit(f"Error: {error}")
