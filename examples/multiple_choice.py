"""Answers few-shot multiple-choice questions with SmolLM2, and computes their examples only once.

It needs the `transformers` extra, and downloads the model from the Hugging Face hub.
"""

import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import ragged as rg
from ragged.transformers import disable, log_probs, usage

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLES = {
    "Which planet is closest to the Sun?": "Mercury",
    "What do bees make from the nectar of flowers?": "Honey",
    "Which ocean lies between Europe and America?": "The Atlantic",
    "What is the largest animal that has ever lived?": "The blue whale",
    "Which instrument has 88 keys?": "The piano",
    "What is frozen water called?": "Ice",
    "Which language is spoken in Brazil?": "Portuguese",
}
QUESTIONS = {
    "What is the capital of France?": ["Madrid", "Paris", "Buenos Aires", "Rome"],
    "Which organ pumps blood around the body?": ["The liver", "The lungs", "The heart"],
    "What do cows give that people drink?": ["Milk", "Orange juice", "Green tea", "Coffee"],
    "Which star is nearest to the Earth?": ["Sirius", "The North Star", "Vega", "The Sun"],
}


@torch.no_grad()  # type: ignore[untyped-decorator,unused-ignore]
def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    shots = "".join(f"Question: {q}\nAnswer: {answer}\n\n" for q, answer in EXAMPLES.items())
    prompts = tokenizer([f"{shots}Question: {q}\nAnswer:" for q in QUESTIONS]).input_ids
    options = [tokenizer([f" {x}\n" for x in each]).input_ids for each in QUESTIONS.values()]
    model(torch.tensor(prompts[:1]))  # the first call reads the weights, so it is not timed

    start = time.perf_counter()
    scores = rg.sum(log_probs(model, prompts, options))  # for each question, one for each option
    seconds, computed = time.perf_counter() - start, usage(model).computed

    chances, best = rg.max(rg.softmax(scores)).tolist(), rg.argmax(scores).tolist()
    for (question, choices), choice, chance in zip(QUESTIONS.items(), best, chances, strict=True):
        print(f"{question} {choices[choice]} ({chance:.0%})")

    # For comparison: the stock model, on a padded row for each option.
    rows = [prompt + x for prompt, each in zip(prompts, options, strict=True) for x in each]
    ids, mask = rg.pad(rg.tensor(rows).to("torch"))
    start = time.perf_counter()
    disable(model)(ids, attention_mask=mask)
    usual = time.perf_counter() - start
    print(f"Computed {computed:,} tokens in {seconds:.2f} s,", end=" ")
    print(f"where a padded batch takes {ids.numel():,} in {usual:.2f} s")


if __name__ == "__main__":
    main()
