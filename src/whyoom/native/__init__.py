"""The C libraries, and their structures as Python sees them."""

import os

FOLDER = os.path.dirname(os.path.abspath(__file__))
