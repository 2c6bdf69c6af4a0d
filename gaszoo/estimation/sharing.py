"""One calibration for all the models of a network."""

from abc import abstractmethod
from dataclasses import fields
from typing import Self

from gaszoo.errors import InputError
from gaszoo.estimation.calibration import Calibration


class Calibrated:
    """A model that keeps what fine-tuning found out about a network."""

    calibration: Calibration

    @abstractmethod
    def copy(self) -> Self:
        """An independent model."""

    def with_calibration(self, tuned: "Calibrated") -> Self:
        """A new model that also knows what another has learned about the network.

        Args:
            tuned: A fine-tuned surrogate or calorific model. Where both models have fitted the
                same pipe or meter, this one keeps its own value.
        """
        if not isinstance(tuned, Calibrated) or tuned.calibration == Calibration():
            raise InputError(
                "a calibration comes from a surrogate or a calorific model that was fine-tuned "
                "on measurements, and this one has none"
            )
        merged = {}
        for name in (field.name for field in fields(Calibration)):
            own = getattr(self.calibration, name)
            theirs = getattr(tuned.calibration, name)
            merged[name] = theirs | own if isinstance(own, dict) else own or theirs
        model = self.copy()
        model.calibration = Calibration(**merged)
        return model
