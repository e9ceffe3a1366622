"""A number together with how it is known."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A `proven` value holds for every input. Any other was sampled, and may flatter the method."""

    value: float
    proven: bool

    @classmethod
    def derived(cls, value: float, *sources: Figure) -> Figure:
        return cls(value, all(source.proven for source in sources))

    def to_json(self) -> dict[str, float | str]:
        return {"value": self.value, "basis": "proven" if self.proven else "sampled"}
