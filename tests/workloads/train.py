# SPDX-License-Identifier: MIT
"""train.py [STEPS]: trains a small transformer on one thread; prints "ready" once it is warm."""

import itertools
import sys

import torch


def train_step(model, optimizer, tokens):
    optimizer.zero_grad()
    logits = model(tokens)
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
    loss.backward()
    optimizer.step()


def main():
    torch.set_num_threads(1)
    vocabulary, width = 1000, 128
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    model = torch.nn.Sequential(torch.nn.Embedding(vocabulary, width),
                                torch.nn.TransformerEncoder(layer, 2),
                                torch.nn.Linear(width, vocabulary))
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(int(sys.argv[1])) if sys.argv[1:] else itertools.count():
        train_step(model, optimizer, torch.randint(vocabulary, (8, 32)))
        if step == 2:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
