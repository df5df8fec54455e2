"""Building part-fusion. Its convolutions are frozen, so each picture passes them only once."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn

from reid.errors import ModelError
from reid.evaluation import figures, rank
from reid.int8 import measure_ranges
from reid.model_file import Card, save_model
from reid.models import vgg
from reid.models.part_fusion import GRIDS, PartFusion, PartLayer, fuse
from reid.training import imagenet, scenes
from reid.training.augment import augment
from reid.training.calibration import thresholds
from reid.training.corpus import Corpus, read_images
from reid.training.part_objective import PartObjective
from reid.training.recipe import FusionRecipe
from reid.training.sitting import Sitting
from reid.training.stages import ROWS_AT_ONCE, Fit, Table, cached_table, fingerprint, in_bfloat16

WORK_FOLDER = "part-fusion.work"
FACE_WEIGHTS = [step / 10 for step in range(1, 11)]
"""Those tried, beside the body's 1."""
RANGE_CROPS = 256


class FusionTrainer:
    """Recipes whose outputs share a folder also share the stages that they have in common."""

    def __init__(self, recipe: FusionRecipe, output_folder: Path, sitting: Sitting) -> None:
        self._recipe, self._sitting, self._work = recipe, sitting, output_folder / WORK_FOLDER
        torch.manual_seed(recipe.seed)
        self.model = PartFusion(recipe.architecture).eval()
        self._corpus = corpus = Corpus(recipe, sitting.data_folder, torch.device(sitting.device))
        every = recipe.validation_every
        is_set_aside = corpus.person_of_crop % every == every - 1
        self._training, self._validation = (
            m.nonzero()[:, 0] for m in (~is_set_aside, is_set_aside)
        )
        self._set_aside = [
            replace(corpus.crops[index], person=str(int(corpus.person_of_crop[index])))
            for index in self._validation.tolist()
        ]
        people = {crop.person for crop in self._set_aside}
        if len({(crop.person, crop.camera) for crop in self._set_aside}) <= len(people):
            raise ModelError("Nobody set aside by validation_every appears on two cameras.")
        imagenet.load_convolutions(self.model.stages, self._published)
        self.model.to(sitting.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        shape = recipe.architecture.model_dump(include={"backbone", "height", "width"})
        self._inputs = fingerprint(corpus.fingerprint, shape, recipe.seed, every)
        self._detector = fingerprint(self._inputs, recipe.detector)

    @cached_property
    def _published(self) -> dict[str, Tensor]:
        return vgg.published_weights(self._recipe.architecture.backbone)

    def build(self, output: Path) -> None:
        say = self._sitting.say
        self.fit_detector()
        say(f"Recall on the people set aside: {_listed(self.detector_recall())}.")
        pooled = self._fit_parts()
        say(f"Retrieval of the people set aside: {_listed(self._choose_weights(pooled))}.")
        say("Measuring the int8 ranges and match thresholds.")
        save_model(self.model, self._card(), output)

    def fit_detector(self) -> None:
        recipe, schedule, detector = self._recipe, self._recipe.detector, self.model.detector
        self._sitting.say("Making scenes for the part detector.")
        torch.manual_seed(recipe.seed)
        made = self._scenes(self._training[torch.randint(len(self._training), (schedule.scenes,))])
        if schedule.anchors == "clustered":
            shapes = scenes.clustered_anchors(made["boxes"][made["shown"]], recipe.seed)
        else:
            shapes = scenes.default_anchors()
        detector.anchors.shapes.copy_(shapes)

        def loss() -> Tensor:
            rows = torch.randint(schedule.scenes, (schedule.batch,))
            maps = made["maps"][rows].float()
            with in_bfloat16(self._sitting.device):
                return detector.loss(maps, made["boxes"][rows], made["shown"][rows])

        self._sitting.say("Training the part detector.")
        file = self._work / f"detector-{self._detector}.pt"
        self._sitting.take_steps(Fit(detector, loss, schedule, recipe.seed, file), schedule.steps)

    def detector_recall(self) -> dict[str, float]:
        self._sitting.say("Making scenes of the people set aside.")
        torch.manual_seed(self._recipe.seed)
        made = self._scenes(self._validation[torch.randperm(len(self._validation))])
        return scenes.recall(
            self.model.detector, made["maps"].float(), made["boxes"], made["shown"]
        )

    def _scenes(self, crops: Tensor) -> Table:
        def convolve(some: Tensor) -> Table:
            pictures, boxes, shown = scenes.make_scenes(self._corpus.images[some].float())
            with in_bfloat16(self._sitting.device):
                return {"maps": self.model.last_maps(pictures), "boxes": boxes, "shown": shown}

        folder = self._work / f"scenes-{fingerprint(self._inputs, crops.tolist())}"
        return cached_table(folder, crops, convolve, self._recipe.seed, self._sitting)

    def _pooled(self, view: int) -> Table:
        """View 0 is every crop as it is. Later ones are the training crops, augmented."""
        recipe = self._recipe

        def pool(some: Tensor) -> Table:
            images = self._corpus.images[some].float()
            images = augment(images, recipe.augmentation) if view else images
            with in_bfloat16(self._sitting.device):
                pooled = self.model.pooled(images)
            return {name: values.half() for name, values in pooled.items()}

        self._sitting.say(f"Describing each crop's parts, view {view + 1} of {recipe.parts.views}.")
        crops = self._training if view else torch.cat([self._training, self._validation])
        name = fingerprint(self._detector, GRIDS, view, view and recipe.augmentation)
        return cached_table(
            self._work / f"parts-{name}", crops, pool, recipe.seed + view, self._sitting
        )

    def _fit_parts(self) -> Table:
        """Train each part's FC6 and FC7 to tell people apart. Return the crops set aside."""
        recipe, schedule, model = self._recipe, self._recipe.parts, self.model
        views, count = [self._pooled(view) for view in range(schedule.views)], len(self._training)
        people = self._corpus.person_of_crop[self._training].repeat(schedule.views)
        torch.manual_seed(recipe.seed)
        objectives = nn.ModuleList()
        for layer, neck in zip(cast(list[PartLayer], model.layers), model.necks, strict=True):
            inputs = torch.cat([layer.inputs(view)[:count] for view in views])
            objectives.append(objective := PartObjective(layer, neck, inputs, people, schedule))
            imagenet.load_dense_layers(layer, objective.fc7, self._published)
        objectives.to(self._sitting.device)

        def loss() -> Tensor:
            with in_bfloat16(self._sitting.device):
                return torch.stack([objective() for objective in objectives]).sum()

        self._sitting.say("Training FC6 and FC7.")
        name = fingerprint(
            self._detector, GRIDS, recipe.architecture, recipe.augmentation, schedule
        )
        fit = Fit(objectives, loss, schedule, recipe.seed, self._work / f"layers-{name}.pt")
        self._sitting.take_steps(fit, schedule.steps)
        return {name: values[count:].float() for name, values in views[0].items()}

    @torch.no_grad()
    def _choose_weights(self, pooled: Table) -> dict[str, float]:
        """Keep the weights that give the people set aside the best mAP."""
        parts, crops = self.model.described(pooled), self._set_aside

        def measure(face_weight: float) -> dict[str, float]:
            weights = self.model.weights.new_tensor([face_weight, 1])
            vectors = fuse(parts, weights, pooled["found"]).cpu().numpy()
            return {"face weight": face_weight} | figures(
                list(rank(crops, vectors, crops, vectors))
            )

        best = max(map(measure, FACE_WEIGHTS), key=lambda result: result["map"])
        self.model.weights[0] = best["face weight"]
        return best

    @torch.no_grad()
    def _card(self) -> Card:
        recipe, corpus, model = self._recipe, self._corpus, self.model
        torch.manual_seed(recipe.seed)
        sample = corpus.images[torch.randperm(len(corpus.images))[:RANGE_CROPS]]
        convolutions = [
            name
            for name, layer in model.stages.named_modules(prefix="stages")
            if isinstance(layer, nn.Conv2d)
        ]
        held_out = read_images(corpus.held_out, recipe.architecture).to(sample.device)
        with in_bfloat16(self._sitting.device):
            ranges = measure_ranges(model, convolutions[1:], sample.float().split(ROWS_AT_ONCE))
            vectors = torch.cat([model(batch.float()) for batch in held_out.split(ROWS_AT_ONCE)])
        return Card(
            architecture=recipe.architecture,
            thresholds=thresholds(vectors.cpu().numpy(), corpus.held_out),
            activation_ranges=ranges,
            terms=recipe.terms,
        )


def _listed(results: dict[str, float]) -> str:
    return ", ".join(f"{name} {value}" for name, value in results.items())
