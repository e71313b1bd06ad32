"""TensorFlow and Keras."""

from whyoom.libraries.library import Collector, Library, Option

TENSORFLOW = Library(
    "TensorFlow",
    "tensorflow",
    cues=("tensorflow", "keras"),
    binaries=("/libtensorflow", "/tensorflow/"),
    no_preallocation="TF_FORCE_GPU_ALLOW_GROWTH=true",
    preallocates=(0.85, 1.0),
)

KERAS = Library(
    "Keras",
    collector=Collector(
        "Keras' `predict` keeps every batch's outputs, and joins them at the end.",
        tuple(f"/keras/src/backend/{backend}/trainer.py" for backend in ("tensorflow", "jax", "torch")),
        ("/keras/src/backend/", "predict"),
        (Option("predict_on_batch", "call `predict_on_batch` in a loop, and reduce or save each result"),),
    ),
)
