"""Forecasts, in a form whose size does not depend on how many are missing."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, repr=False)
class Forecasts:
    """Checked forecasts. Each question has answers: its options, or else no and yes."""

    heading: str
    """The name of the column of questions."""
    questions: np.ndarray
    forecasters: np.ndarray
    first_answer: np.ndarray
    """Where each question's answers start among all the answers, and where the last one's end."""
    options: np.ndarray
    """Each answer's name, which is empty for a no or a yes."""
    truth: np.ndarray
    """Each question's true answer, as a position among all the answers, or -1 if it is open."""
    answer: np.ndarray
    """The answer that each stated probability is for. Those that a forecast leaves out have 0."""
    forecaster: np.ndarray
    """Who stated each."""
    probability: np.ndarray

    def __repr__(self) -> str:
        return f"<{len(self.questions):,} questions, {len(self.forecasters):,} forecasters>"

    @property
    def question_of(self) -> np.ndarray:
        """Each answer's question."""
        return np.repeat(np.arange(len(self.questions)), np.diff(self.first_answer))

    @property
    def has_options(self) -> bool:
        """Whether any question is more than a yes or a no."""
        return bool((self.options != "").any())

    @property
    def shown(self) -> np.ndarray:
        """Whether each answer is worth a row. A no is not, since it is the rest of its yes."""
        shown = np.ones(len(self.options), bool)
        starts = self.first_answer[:-1]
        shown[starts] = self.options[starts] != ""
        return shown
