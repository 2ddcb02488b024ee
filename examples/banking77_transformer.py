"""Fine-tune MiniLM on customer questions, and compare seven ways to choose the labels.

Reads Banking77 (Casanueva et al., 2020, CC BY 4.0) from the folder in QUERYKIT_DATA.
Needs the torch, embed and bench extras. A seed takes about 20 minutes on one CPU core. If you
stop the script, it goes on from the finished runs in --out.
"""

import argparse

import torch
from transformers import AutoModelForSequenceClassification

import querykit as qk
from querykit import bench, nn
from querykit.datasets import load

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--device", default="cpu", help='such as "cuda"')
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--batch", type=int, default=154, help="the first labels, and those of a round")
parser.add_argument("--rounds", type=int, default=2)
parser.add_argument("--pool", type=int, default=1500, help="questions to choose from")
parser.add_argument("--test", type=int, default=1000, help="questions to score on")
parser.add_argument("--steps", type=int, default=90, help="the fewest steps of a fit")
parser.add_argument("--out", default="querykit-results/banking77_transformer")
args = parser.parse_args()

data = load("banking77")
torch.manual_seed(0)
model = AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=77)

# Only the top two layers train. That saves half the time, and keeps the trajectory small.
layers = next(part for part in model.modules() if isinstance(part, torch.nn.ModuleList))
model.base_model.embeddings.requires_grad_(False)
layers[:-2].requires_grad_(False)
net = nn.as_net(
    model, lr=0.01, pretrained_lr=0.0005, max_epochs=6, min_steps=args.steps, device=args.device
)

strategies = {
    "Random": qk.RandomQuery(),
    "Default": qk.AutoQuery(),
    "Vibration": qk.VibrationQuery(),
    "Fused": qk.FusedFlipQuery(),
    "Uniform Entropy": qk.UniformEntropyBudget(),
    "Toprank Entropy": qk.TopRank(),
    "K-center": qk.KCenter(),
}
results = bench.run(
    net,
    strategies,
    data.X["text"].to_numpy(),
    data.y,
    X_test=data.X_test["text"].to_numpy(),
    y_test=data.y_test,
    batch=args.batch,
    rounds=args.rounds,
    seeds=args.seeds,
    pool_size=args.pool,
    test_size=args.test,
    out=args.out,
)
print(results.summary()[["strategy", "final", "gain", "low", "high"]].round(3).to_string())
