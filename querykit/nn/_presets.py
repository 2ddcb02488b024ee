"""The parts of the nets that a study can name. `bench._nets.make_net` puts them together."""

from functools import partial

import torch
from skorch import NeuralNetClassifier, NeuralNetRegressor

from querykit.nn._architectures import MLP, ResNet18, SmallCNN, WideResNet

MODULES = {"mlp": MLP, "cnn": SmallCNN, "wrn-28-2": WideResNet, "resnet-18": ResNet18}
OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}
#: A study's labels are too few to hold some out.
_ON_ALL_LABELS = {"iterator_train__shuffle": True, "train_split": None}
_CLASSIFIER = partial(NeuralNetClassifier, **_ON_ALL_LABELS)
#: The net for each kind of target. The modules return logits.
SUPERVISED = {
    "classification": partial(_CLASSIFIER, criterion=torch.nn.CrossEntropyLoss),
    "multilabel": partial(_CLASSIFIER, criterion=torch.nn.BCEWithLogitsLoss),
    "regression": partial(NeuralNetRegressor, **_ON_ALL_LABELS),
}
