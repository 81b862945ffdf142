"""The default backbone on a picture 448 pixels a side, in one of three runtimes.

Run each in a fresh process. The peers need `torch`, `transformers`, `onnx` and `onnxruntime`, and
`export` writes the file that `onnx` reads.
"""

import os
import sys
import time
from collections.abc import Callable

import numpy as np

NAME, EXPORTED = "facebook/dinov2-small", "results/backbone.onnx"
THREADS = len(os.sched_getaffinity(0))


def loaded(runtime: str) -> Callable[[np.ndarray], object]:
    """A function of pictures `(1, 3, 448, 448)`."""
    if runtime == "mrfseg":
        from mrfseg.features.pretrained import load_backbone, patch_features

        backbone = load_backbone(NAME)
        return lambda pictures: patch_features(pictures[0], backbone)
    if runtime == "onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        session = onnxruntime.InferenceSession(EXPORTED, options)
        return lambda pictures: session.run(None, {"pictures": pictures})
    import torch
    import transformers

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    model = transformers.AutoModel.from_pretrained(NAME).eval()
    if runtime == "export":
        example = (torch.zeros(1, 3, 448, 448),)
        torch.onnx.export(model, example, EXPORTED, input_names=["pictures"], dynamo=False)
    return lambda pictures: model(torch.from_numpy(pictures))


if __name__ == "__main__":
    marks, rng = [time.perf_counter()], np.random.default_rng(0)
    describe = loaded(sys.argv[1])
    for _ in range(5):
        describe(rng.random((1, 3, 448, 448), np.float32))
        marks.append(time.perf_counter())
    first, *others = np.diff(marks)
    print(f"{sys.argv[1]}: {first:.2f} s to the first result, then {min(others):.2f} s a picture")
