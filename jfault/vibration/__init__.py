"""Knowledge of rotating machines: fault lines, baselines, and the judge of a bearing."""
