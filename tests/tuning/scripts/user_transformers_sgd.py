"""A Transformers script that trains with SGD, and leaves the device to the Trainer."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

text = (torch.randint(32, (640, 1)) + 3 * torch.arange(8)) % 32
rows = [{"input_ids": row, "labels": row} for row in text]
gpt = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2))
arguments = TrainingArguments(
    "out",
    num_train_epochs=int(sys.argv[1]),
    per_device_train_batch_size=8,
    gradient_accumulation_steps=2,
    learning_rate=0.01,
    optim="sgd",
    save_strategy="no",
    report_to=[],
)
coach = Trainer(gpt, arguments, train_dataset=rows)
coach.train()
