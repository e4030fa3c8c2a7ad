"""What a trial's process needs. A local Ray's workers import this as they start, while the driver loads MLflow."""

import gc
from importlib import import_module

gc.disable()
try:
    import_module("cohlab.platform.search.trainable")
    import_module("torch._dynamo")  # torch's optimizers import it at their first use
finally:
    gc.freeze()
    gc.enable()
