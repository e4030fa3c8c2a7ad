"""Score a model on documents, and sum the results up.

batches.py shuffles documents into a model's input. tasks.py puts the model through its two tasks, ordering and
discrimination, against the rival orders of permutations.py; harder_tests.py adds closer rivals. That gives a row of
`Results` for each document, from which metrics.py computes the metrics, and report.py their intervals and breakdowns.

Another tool is given the same shuffles and rivals (questions.py, exported_corpus.py), and its answers become `Results`
too (prediction_files.py, predictions.py).

Texts that people have judged are only scored: agreement_metrics.py has their metrics, and agreement.py their reports.

A new metric goes in metrics.py, whose docstring gives the steps.
"""
