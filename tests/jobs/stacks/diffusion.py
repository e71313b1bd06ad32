"""A Diffusers pipeline from a folder that has only configurations, and then a training step of its model."""

import json
import os
import tempfile

import torch
from diffusers import DDIMPipeline, DDIMScheduler, UNet2DModel

folder = tempfile.mkdtemp()
with torch.device("meta"):
    UNet2DModel(sample_size=64).save_config(os.path.join(folder, "unet"))
DDIMScheduler().save_config(os.path.join(folder, "scheduler"))
with open(os.path.join(folder, "model_index.json"), "w") as index:
    json.dump(
        {
            "_class_name": "DDIMPipeline",
            "unet": ["diffusers", "UNet2DModel"],
            "scheduler": ["diffusers", "DDIMScheduler"],
        },
        index,
    )
pipeline = DDIMPipeline.from_pretrained(folder).to("cuda")
pipeline(num_inference_steps=2)
optimizer = torch.optim.AdamW(pipeline.unet.train().parameters())
pipeline.unet(torch.randn(4, 3, 64, 64, device="cuda"), 10).sample.square().mean().backward()
optimizer.step()
print(sum(parameter.nbytes for parameter in pipeline.unet.parameters()))
