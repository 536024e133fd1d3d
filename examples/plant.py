"""Write the made-up tables that the README and the docs use into the current folder.

`history.csv` has a pump's sensors in three labelled states. The weeks have no labels: `week-01.csv` brings a leak,
which shows only in `flow`, `week-02.csv` nothing new, and `week-03.csv` a rattle, which shows only in `vibration`.
Each week has a twin such as `week-01-checked.csv`, with the states that an inspection would find.
"""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

# The mean and the standard deviation of each sensor while the pump idles, and the means that other states change.
SENSORS = {
    "load": (20, 3),
    "heat": (45, 2),
    "flow": (12, 0.5),
    "vibration": (2, 0.2),
    "pressure": (6, 0.3),
    "voltage": (230, 2),
    "humidity": (55, 8),
    "noise": (60, 4),
}
STATES = {"idle": {}, "busy": {"load": 70}, "hot": {"heat": 80}, "leak": {"flow": 6}, "rattle": {"vibration": 5}}
USUAL = ["idle", "busy", "hot"]

rng = random.Random(0)


def write(name, states, first_day, n_days, labelled=False):
    rng.shuffle(states)
    rows = [["day", *SENSORS, "state"]]
    for row, state in enumerate(states):
        day = first_day + timedelta(row * n_days // len(states))
        values = [rng.gauss(STATES[state].get(sensor, mean), spread) for sensor, (mean, spread) in SENSORS.items()]
        rows.append([day, *(f"{value:.2f}" for value in values), state])
    if not labelled:
        save(name, [row[:-1] for row in rows])
    save(name if labelled else name.replace(".csv", "-checked.csv"), rows)


def save(name, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    print(name)


write("history.csv", USUAL * 200, date(2024, 12, 2), 28, labelled=True)
write("week-01.csv", USUAL * 60 + ["leak"] * 40, date(2024, 12, 30), 7)
write("week-02.csv", USUAL * 60 + ["leak"] * 10, date(2025, 1, 6), 7)
write("week-03.csv", USUAL * 60 + ["rattle"] * 40, date(2025, 1, 13), 7)
