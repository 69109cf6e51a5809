import os
import tempfile

CACHE = tempfile.TemporaryDirectory()
os.environ["FUSILE_CACHE_DIR"] = CACHE.name
