"""Compares the sweep's TPE with its random search and with Optuna, on two standard test functions.

Run it with the Python of tests/environment.yml: python tests/bench/sweep_quality.py [MLBUILD]
"""

import importlib
import json
import math
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SEEDS = range(20)
TRIALS = 50


@dataclass(frozen=True)
class Problem:
    name: str
    bounds: dict[str, tuple[float, float]]
    formula: str  # Valid both in awk and in Python.
    minimum: float


def hartmann3() -> str:
    weights = [1.0, 1.2, 3.0, 3.2]
    widths: list[list[float]] = [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]]
    centres = [
        [0.3689, 0.117, 0.2673],
        [0.4699, 0.4387, 0.747],
        [0.1091, 0.8732, 0.5547],
        [0.0381, 0.5743, 0.8828],
    ]
    wells = []
    for weight, width, centre in zip(weights, widths, centres, strict=True):
        terms = [f"{w} * ({v} - {c}) * ({v} - {c})" for v, w, c in zip("xyz", width, centre, strict=True)]
        wells.append(f"{weight} * exp(-({' + '.join(terms)}))")
    return f"-({' + '.join(wells)})"


def branin() -> str:
    valley = f"(y - {5.1 / (4 * math.pi**2)} * x * x + {5 / math.pi} * x - 6)"
    return f"{valley} * {valley} + {10 * (1 - 1 / (8 * math.pi))} * cos(x) + 10"


PROBLEMS = [
    Problem("Branin", {"x": (-5.0, 10.0), "y": (0.0, 15.0)}, branin(), 0.397887),
    Problem("Hartmann 3", dict.fromkeys("xyz", (0.0, 1.0)), hartmann3(), -3.86278),
]


def declarations(problem: Problem) -> str:
    variables = " ".join(f"-v {name}=${{{{params.{name}}}}}" for name in problem.bounds)
    command = f"awk {variables} 'BEGIN {{ printf \"value %.9f\", {problem.formula} }}'"
    space = ", ".join(
        f"{name} = {{ min = {low}, max = {high} }}" for name, (low, high) in problem.bounds.items()
    )
    return f"""
        [function]
        params = {{ {", ".join(f"{name} = 0.0" for name in problem.bounds)} }}
        scrape = {{ value = 'value (\\S+)' }}
        command = {json.dumps(command)}
        [tune]
        rule = "sweep"
        [tune.params]
        target = ":function"
        metric = "value"
        goal = "minimize"
        max_trials = {TRIALS}
        space = {{ {space} }}
    """


def best_of_mlbuild(binary: Path, problem: Problem, method: str) -> list[float]:
    values = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "workspace.toml").touch()
        Path(folder, "BUILD.toml").write_text(declarations(problem))
        for seed in SEEDS:
            command = [
                str(binary),
                ":tune",
                "--json",
                f"--set=:tune.seed={seed}",
                f"--set=:tune.method={method}",
            ]
            answer = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
            values.append(json.loads(answer)["targets"]["//:tune"]["metrics"]["value"])
    return values


def best_of_optuna(problem: Problem) -> list[float]:
    optuna = importlib.import_module("optuna")
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def objective(trial: Any) -> float:
        point = {name: trial.suggest_float(name, *bounds) for name, bounds in problem.bounds.items()}
        return float(eval(problem.formula, {"exp": math.exp, "cos": math.cos}, point))

    values = []
    for seed in SEEDS:
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        study.optimize(objective, n_trials=TRIALS)
        values.append(study.best_value)
    return values


def main() -> None:
    binary = Path(
        sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[2] / "build/bin/mlbuild"
    ).resolve()
    print(f"Median distance from the true minimum, over {len(SEEDS)} seeds of {TRIALS} trials\n")
    print("| Function | Random | TPE | Optuna's TPE | Seeds where TPE beat random |\n|---|---|---|---|---|")
    for problem in PROBLEMS:
        random = best_of_mlbuild(binary, problem, "random")
        tpe = best_of_mlbuild(binary, problem, "tpe")
        medians = [
            f"{statistics.median(best) - problem.minimum:.3f}"
            for best in (random, tpe, best_of_optuna(problem))
        ]
        wins = sum(ours < theirs for ours, theirs in zip(tpe, random, strict=True))
        print(f"| {problem.name} | {' | '.join(medians)} | {wins} of {len(SEEDS)} |")


if __name__ == "__main__":
    main()
