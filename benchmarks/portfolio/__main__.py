"""Learn the default portfolio's order, check it by leaving one set out, and write it into the default space."""

import argparse
from pathlib import Path

import numpy as np
import yaml

from benchmarks.portfolio.collecting import ENTRIES, collected
from benchmarks.portfolio.ordering import Replay, ordered
from benchmarks.protocol import OF_GROUPS, OF_NUMBERS, OUT_OF_SIGHT, SETS, markdown

SPACE = Path(__file__).parents[2] / "search_spaces/default.yaml"
BEGIN, END = "  # Learned by `python -m benchmarks.portfolio`:\n", "  # End of the learned part.\n"
SECONDS = (3, 15)
"""Of one core, which is about what searches of 6 s and 20 s have for trials after the first ones."""
_MOST_SECONDS = 40
"""Of an order. Later time is better spent on the slow members and on tuning."""


def line(entry, traits, replays):
    """Without the settings that its trials had no use for."""
    used = {name for replay in replays if str(entry) in replay.trials for name in replay.trials[str(entry)].settings}
    fields = {"when": list(traits)} | {
        name: value for name, value in entry.items() if name in {"graph", *used} or isinstance(value, dict)
    }
    return "  - " + yaml.safe_dump(fields, default_flow_style=True, sort_keys=False, width=1000)


def is_given(candidate, traits, by_hand):
    """Whether the portfolio has it before the learned part, for data with these traits."""
    applying = (entry for entry in by_hand if set(np.atleast_1d(entry["when"])) <= {*traits, "gaps"})
    return any(entry | {"when": ()} == candidate | {"when": ()} for entry in applying)


def check(name, replay, others, given):
    """The set's error under an order that never saw it, over the mean of its errors under random orders."""
    order, rng = ordered(others, given), np.random.default_rng(0)
    shuffled = [given + [str(key) for key in rng.permutation(order[len(given) :])] for _ in range(20)]

    def log_loss(each, seconds):
        return replay.log_loss(replay.within(each, seconds + sum(replay.seconds(key, []) for key in given[1:])))

    return [np.exp(log_loss(order, s) - np.mean([log_loss(each, s) for each in shuffled])) for s in SECONDS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, default=Path("runs/portfolio"), help="for the candidates' results")
    parser.add_argument("--check", action="store_true", help="also leave each set out in turn")
    arguments = parser.parse_args()
    arguments.home.mkdir(parents=True, exist_ok=True)
    head, _, rest = SPACE.read_text().partition(BEGIN)
    by_hand, kinds, lines, checks = yaml.safe_load(head)["portfolio"], {}, [], {}
    for name in (name for name in (*SETS, *OF_GROUPS, *OF_NUMBERS) if name not in OUT_OF_SIGHT):
        results = collected(name, arguments.home)
        kinds.setdefault((results.modality, results.objective.task.name()), {})[name] = Replay(results)
    for traits, replays in kinds.items():
        every = list(replays.values())
        given = ["{}", *(key for key in ENTRIES if is_given(ENTRIES[key], traits, by_hand))]
        order = ordered(every, given)
        spent = np.cumsum([np.mean([r.seconds(key, order[:i]) for r in every]) for i, key in enumerate(order)])
        lines += [
            line(ENTRIES[key], traits, every) for key in order[len(given) : np.searchsorted(spent, _MOST_SECONDS)]
        ]
        for name, replay in replays.items() if arguments.check else ():
            checks[name] = check(name, replay, [other for other in every if other is not replay], given)
    SPACE.write_text(head + BEGIN + "".join(lines) + END + rest.partition(END)[2])
    if checks:
        checks["Geometric mean"] = np.exp(np.log(list(checks.values())).mean(0))
        rows = [[name, *(f"{ratio:.3f}" for ratio in ratios)] for name, ratios in checks.items()]
        print(markdown(["Left out", *(f"{seconds} s" for seconds in SECONDS)], rows))


if __name__ == "__main__":
    main()
