"""The columns of every result table. Stored results depend on these."""


def _doubles(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "double")


def _texts(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "string")


RUN = _texts("name run")
SEGMENT = _texts("model segment_by segment")
KEY = _texts("run") | SEGMENT
TESTS = {"test": "int"} | _doubles("p_value")  # for the gates; never stored

OWN_COLUMNS = {
    "metrics": _texts("metric") | _doubles("value lower upper") | _texts("note"),
    "gains": {"bucket": "int"}
    | _doubles("size positives min_score max_score mean_score")
    | _doubles("response_rate capture lift cum_share cum_positives cum_gain cum_lift cum_profit"),
    "thresholds": _doubles("threshold tp fp fn tn precision recall fpr f1"),
    "calibration": {"bucket": "int"} | _doubles("size mean_score response_rate"),
    "confusion": _texts("actual predicted") | _doubles("size"),
    "classes": _texts("class") | _doubles("size precision recall f1"),
    "worst": {"rank": "int"} | _texts("id") | _doubles("actual predicted error"),
    "comparisons": _texts("reference metric") | _doubles("difference lower upper p_value") | _texts("note"),
    "checks": _texts("metric rule") | _doubles("value") | _texts("status note window"),
}

COLUMNS = {table: RUN | SEGMENT | columns for table, columns in OWN_COLUMNS.items()} | {
    "runs": RUN
    | _texts("status task")
    | {"started_at": "timestamp", "finished_at": "timestamp"}
    | _texts("spark_eval_version spark_version")
    | {"format_version": "int"}
    | _texts("config")
    | {
        "first_stored_at": "timestamp",
    }
    | _texts("engine window summary")
}
ADDED = {"runs": {"first_stored_at", "engine", "window", "summary"}, "checks": {"window"}}  # since format version 1
