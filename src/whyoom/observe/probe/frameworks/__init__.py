"""One adapter for each framework. It attaches once the job itself has imported that framework."""

from __future__ import annotations

from .base import Adapter
from .cupy import CuPy
from .jax import Jax
from .keras import Keras
from .mxnet import MXNet
from .numpy import NumPy
from .tensorflow import TensorFlow
from .theano import Aesara, PyTensor, Theano
from .torch import Torch

ADAPTERS: tuple[type[Adapter], ...] = (NumPy, CuPy, Torch, Jax, TensorFlow, Keras, MXNet, Theano, Aesara, PyTensor)
