"""Page's cumulative sum (CUSUM), a sequential test for a persistent change in a score."""


class Cusum:
    """A two-state CUSUM test. Positive evidence indicates a fault, and negative evidence a normal weld.

    The test toggles `is_raised` when the evidence against its current state sums to `threshold`. Evidence for
    the current state reduces the sum, down to 0. Each frame is clipped to `max_evidence`, so a toggle needs
    at least `threshold / max_evidence` frames, however extreme they are.
    """

    def __init__(self, threshold: float, max_evidence: float) -> None:
        self.threshold = threshold
        self.max_evidence = max_evidence
        self.is_raised = False
        self.total = 0.0

    def add_evidence(self, evidence: float) -> bool:
        """Add one frame's `evidence`, and return whether the test toggles."""
        evidence = max(-self.max_evidence, min(self.max_evidence, evidence))
        self.total = max(0.0, self.total + (-evidence if self.is_raised else evidence))
        if self.total < self.threshold:
            return False
        self.is_raised = not self.is_raised
        self.total = 0.0
        return True

    def add_frame(self, evidence: float, is_suspect: bool, force_raise: bool) -> bool:
        """Return whether the test toggles. A frame that `is_suspect` never delays an alarm."""
        if self.is_raised:
            return self.add_evidence(evidence)
        if force_raise:
            self.total = self.threshold
        return self.add_evidence(max(evidence, 0) if is_suspect or force_raise else evidence)
