"""Real models under the libraries that people use, each against itself without `enable`."""

import pytest

from tests.transformers.models import assert_close

MINILM, SMOLLM = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
NER, RERANKER = "dslim/bert-base-NER", "cross-encoder/ms-marco-MiniLM-L6-v2"
TEXTS = [
    "The ferry to Oslo leaves at noon.",
    "Yes",
    "Rain fell on the harbour, and the market closed early. " * 3,
    "UNESCO met in Paris, where it has its seat.",
]
PROMPT = "Here is the news. " + TEXTS[2]
TRAINING = {
    "use_cpu": True,
    "bf16": False,
    "max_steps": 2,
    "per_device_train_batch_size": 4,
    "learning_rate": 1e-4,
    "logging_steps": 1,
    "save_strategy": "no",
    "report_to": [],
    "disable_tqdm": True,
}
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


@pytest.fixture
def both_ways(transformers, rt, optional):
    """Runs a program, which is given the one line, with it and without it."""

    def check(program, tolerance=1e-4, compare=assert_close):
        results, enabled = [], []
        for line in (lambda x: enabled.append(x) or rt.enable(x), lambda x: x):
            transformers.set_seed(0)
            results.append(program(line))
        compare(*results, tolerance)
        places, computed, _ = rt.usage(enabled[0])
        assert computed < 0.8 * places
        return results[0]

    return check


@pytest.fixture
def smollm(transformers):
    return lambda: transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype="float32")


def curve(trainer):
    trainer.train()
    steps = [step for step in trainer.state.log_history if "loss" in step]
    assert len(steps) == 2
    return [[step["loss"], step["grad_norm"]] for step in steps]


@pytest.mark.parametrize("name", [MINILM, "sentence-transformers/all-mpnet-base-v2"])
def test_encode(both_ways, optional, name):
    load = optional("sentence_transformers").SentenceTransformer
    both_ways(lambda line: line(load(name, device="cpu")).encode(TEXTS * 2), 1e-5)


def test_a_cross_encoder(both_ways, optional):
    load, pairs = (
        optional("sentence_transformers").CrossEncoder,
        [("When does it sail?", x) for x in TEXTS],
    )
    assert both_ways(lambda line: line(load(RERANKER, device="cpu")).predict(pairs)).std() > 0.1


def test_the_trainer_of_sentence_transformers(both_ways, optional, tmp_path):
    library = optional("sentence_transformers")
    losses = optional("sentence_transformers.sentence_transformer.losses")
    data = optional("datasets").Dataset.from_dict({"anchor": TEXTS, "positive": TEXTS[::-1]})

    def program(line):
        model = line(library.SentenceTransformer(MINILM, device="cpu", config_kwargs=NO_DROPOUT))
        settings = library.SentenceTransformerTrainingArguments(tmp_path, **TRAINING)
        loss = losses.MultipleNegativesRankingLoss(model)
        return curve(library.SentenceTransformerTrainer(model, settings, data, loss=loss))

    both_ways(program, 1e-3)


@pytest.mark.parametrize(
    ("task", "name", "options", "count"),
    [
        ("ner", NER, {"aggregation_strategy": "simple"}, 3),
        ("text-classification", RERANKER, {"top_k": None}, 4),
    ],
)
def test_pipelines(transformers, both_ways, task, name, options, count):
    def program(line):
        pipeline = line(transformers.pipeline(task, name, device="cpu"))
        return [each for text in pipeline(TEXTS, batch_size=4, **options) for each in text]

    def compare(found, expected, tolerance):
        assert found == [pytest.approx(each, abs=tolerance) for each in expected]

    assert len(both_ways(program, compare=compare)) == count


@pytest.mark.parametrize(
    ("head", "collator", "labels"),
    [
        ("SequenceClassification", "WithPadding", lambda ids: len(ids) % 2),
        ("TokenClassification", "ForTokenClassification", lambda ids: [x % 2 for x in ids]),
        ("MaskedLM", "ForLanguageModeling", None),
    ],
)
def test_trainer(transformers, both_ways, tmp_path, head, collator, labels):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    samples = [dict(tokenizer(text)) for text in TEXTS]
    samples = [x | {"labels": labels(x["input_ids"])} for x in samples] if labels else samples

    def program(line):
        model = line(
            getattr(transformers, f"AutoModelFor{head}").from_pretrained(MINILM, **NO_DROPOUT)
        )
        collate = getattr(transformers, f"DataCollator{collator}")(tokenizer)
        settings = transformers.TrainingArguments(tmp_path, **TRAINING)
        trainer = transformers.Trainer(model, settings, collate, samples, samples)
        return curve(trainer), trainer.evaluate()["eval_loss"]

    both_ways(program, 1e-3)


@pytest.mark.parametrize("kind", ["SFT", "DPO"])
def test_trl_with_lora(smollm, both_ways, optional, tmp_path, kind):
    trl, peft = optional("trl"), optional("peft")
    pairs = {
        "prompt": TEXTS[:2],
        "chosen": [" Fine.", " " + TEXTS[2]],
        "rejected": [" No.", " Hm."],
    }
    data = optional("datasets").Dataset.from_dict({"text": TEXTS} if kind == "SFT" else pairs)

    def program(line):
        model = line(smollm())
        settings = getattr(trl, f"{kind}Config")(tmp_path, **TRAINING)
        lora = peft.LoraConfig(task_type="CAUSAL_LM")
        return curve(
            getattr(trl, f"{kind}Trainer")(
                model, args=settings, train_dataset=data, peft_config=lora
            )
        )

    both_ways(program, 1e-3)


def test_dpo_shares_the_prompt(both_ways, smollm, optional, tmp_path):
    """Its rows are equally long, so that there is no padding to skip."""
    trl = optional("trl")
    pair = {"prompt": [PROMPT], "chosen": [" Take a coat."], "rejected": [" Go and swim."]}
    data = optional("datasets").Dataset.from_dict(pair)

    def program(line):
        settings = trl.DPOConfig(tmp_path, **TRAINING | {"learning_rate": 1e-6})
        return curve(trl.DPOTrainer(line(smollm()), line(smollm()), settings, train_dataset=data))

    (first, _), (second, _) = both_ways(program, 1e-3)
    assert second < first - 0.01


def test_grpo_shares_the_prompt(both_ways, smollm, optional, tmp_path):
    """Half of the places are those of `generate`, which runs as usual."""
    trl, peft = optional("trl"), optional("peft")
    data = optional("datasets").Dataset.from_dict({"prompt": [PROMPT, PROMPT + TEXTS[0]]})
    options = {"num_generations": 4, "max_completion_length": 4, "beta": 0.1}

    def reward(completions, **_):
        return [float(len(text)) for text in completions]

    def program(line):
        settings = trl.GRPOConfig(tmp_path, **TRAINING, **options)
        lora = peft.LoraConfig(task_type="CAUSAL_LM")
        return curve(trl.GRPOTrainer(line(smollm()), reward, settings, data, peft_config=lora))

    assert all(size > 0.01 for _, size in both_ways(program, 1e-4))


def test_lm_eval(both_ways, smollm, optional):
    """It pads its batches with zeros, and gives no mask."""
    load, request = optional("lm_eval.models.huggingface").HFLM, optional("lm_eval.api.instance")
    pairs = [
        (PROMPT + text, x) for text in TEXTS[:2] for x in (" No.", " It is so.", " Not at all")
    ]
    requests = [request.Instance("loglikelihood", {}, pair, 0) for pair in pairs]

    def program(line):
        found = line(load(smollm(), batch_size=6)).loglikelihood(requests, disable_tqdm=True)
        return [[score, float(is_greedy)] for score, is_greedy in found]

    both_ways(program)
