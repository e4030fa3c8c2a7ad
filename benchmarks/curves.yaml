# The search space whose learning curves tune_regret.py records in curves.json.
hidden_size: [64, 256]
batch_size: [16, 64]
learning_rate: [5e-4, 1.4e-3, 3.7e-3, 1e-2]
dropout: [0, 0.25, 0.5]
layers: [1, 2]
