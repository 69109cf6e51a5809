"""The array API's linear algebra. The factorisations run on the host, whatever the device."""

from ._manipulation import diagonal as diagonal
from ._manipulation import matrix_transpose as matrix_transpose
from ._products import *
from ._reductions import vector_norm as vector_norm
