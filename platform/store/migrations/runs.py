"""Work out what the first release did not log in MLflow."""

from collections.abc import Mapping


def result_tag(
    tags: Mapping[str, str], metrics: Mapping[str, float], scores: str, verdicts: Mapping[str, str | None]
) -> str:
    """Return the `result` tag of a finished run that has none.

    `scores` says in words what the run scored, and `verdicts` are those of its variants, by name.
    """
    if tags.get("kind") == "ablation":
        compared = [f"{name} {verdict}" for name, verdict in verdicts.items() if verdict not in (None, "baseline")]
        return f"{tags.get('split')} {tags.get('metric')} against the baseline: {'; '.join(compared)}"
    trials = sum(count for key, count in metrics.items() if key.startswith("trials_"))
    return f"{scores}; best of {trials:.0f} trials" if trials else scores
