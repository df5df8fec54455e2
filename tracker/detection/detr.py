"""DETR from the Hugging Face hub, cut down to people. Importing this module takes seconds."""

from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import DetrForObjectDetection
from transformers.utils import logging

from reid.models.embedder import IMAGENET_DEVIATION, IMAGENET_MEAN

SCORE_POWER = 6
"""DETR gives 0.9 to what YOLO gives about 0.5. This lets both share their thresholds."""


class DetrPeople(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, folder: Path) -> None:
        super().__init__()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self.detr = DetrForObjectDetection.from_pretrained(
            folder, local_files_only=True, use_safetensors=True
        )
        self.person: int = self.detr.config.label2id["person"]
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEVIATION).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        output = self.detr((images - self.mean) / self.deviation)
        scores = output.logits.float().softmax(-1)[..., self.person, None] ** SCORE_POWER
        x, y, width, height = output.pred_boxes.float().split(1, -1)
        rows, columns = images.shape[2:]
        left, right = (x - width / 2) * columns, (x + width / 2) * columns
        top, bottom = (y - height / 2) * rows, (y + height / 2) * rows
        return torch.cat([left, top, right, bottom, scores], -1)
