"""Make `python -m platform.NAME` find cohlab's commands.

`platform` is a standard module that torch and pytest need, so it cannot be replaced. Giving it a
`__path__` leaves it whole and lets the import system look for submodules in our folder.
cohlab.pth imports this file only in interpreters that were started that way.
"""

import os
import platform

vars(platform)["__path__"] = [os.path.join(os.path.dirname(__file__), "platform")]
