"""The names of the files in a run folder."""

METRICS, MODEL, HEAD = "metrics.json", "model.keras", "head.npz"
CONFIG, LABELS, REPORT = "config.yaml", "labels.txt", "report.html"
SPLIT, PREDICTIONS, SKIPPED = "split.csv", "predictions.csv", "skipped.csv"
SUSPECTS, DUPLICATES = "suspects.csv", "duplicates.csv"
TRAINED_ON = "trained_on.npz"
CHECKPOINT_PLAN, CHECKPOINT_STATE = "checkpoint.json", "checkpoint.npz"
TENSORBOARD = "tensorboard"

RESULTS = (
    *(CONFIG, MODEL, HEAD, LABELS, REPORT, TRAINED_ON),
    *(SPLIT, PREDICTIONS, SKIPPED, SUSPECTS, DUPLICATES),
)
ALL = (METRICS, *RESULTS, CHECKPOINT_PLAN, CHECKPOINT_STATE, TENSORBOARD)

# Inside TENSORBOARD:
EVENTS_PATTERN = "events.out.tfevents.*.flowers"
PROJECTOR = ("features.bytes", "features.jpg", "features.tsv", "projector_config.pbtxt")
