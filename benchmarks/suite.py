"""The built-in model beside River's forest: python -m benchmarks.suite FILE...

Both read the first 20,000 rows of each CSV file through the same reader, on one core.
"""

import sys
import time
from pathlib import Path
from statistics import fmean, geometric_mean

from river.forest import ARFClassifier

from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.csv_file import CsvFile
from icsl_stream.scores.counts import Accuracy
from icsl_stream.settings import Settings

ROWS = 20_000
ROW = "| {} | {:.1%} | {:.1%} | {:.1%} | {:,.0f} | {:,.0f} |"


def run_forest(file: CsvFile) -> tuple[float, float]:
    text = [name for name, value in next(iter(file)).features.items() if isinstance(value, str)]
    forest = ARFClassifier(seed=0, nominal_attributes=text)
    accuracy, started = Accuracy(), time.process_time()
    for row, (features, label, _) in enumerate(file):
        accuracy.add(row, forest.predict_one(features) == label)
        forest.learn_one(features, label)
    return accuracy.value, (row + 1) / (time.process_time() - started)


def main(paths: list[Path]) -> None:
    print("| Stream | Delay 0 | Delay 100 | ARF, delay 0 | Events per CPU s | ARF |")
    print("|---" * 6 + "|")
    table = []
    for path in paths:
        file = CsvFile(path, limit=ROWS)
        prompt, late = (backtest(file, Settings(), "s", delay) for delay in (0, 100))
        forest_accuracy, forest_speed = run_forest(file)
        accuracies = prompt.accuracy, late.accuracy, forest_accuracy
        table.append((*accuracies, prompt.events_per_cpu_second, forest_speed))
        print(ROW.format(path.name.partition(".")[0], *table[-1]), flush=True)
    columns = list(zip(*table, strict=True))
    print(ROW.format("mean", *map(fmean, columns[:3]), *map(geometric_mean, columns[3:])))


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
