"""Public names."""

from jaxnn.greedy.refine import refine
from jaxnn.training.classification import (
    accuracy,
    class_labels,
    class_probabilities,
    linearly_separable,
    logistic_regression,
    train_classifier,
)
from jaxnn.training.constraints import path_norm
from jaxnn.training.initial import initial_network, warm_start
from jaxnn.training.result import TrainingError, TrainingHistory, TrainingResult, TrainingState
from jaxnn.training.train import train
