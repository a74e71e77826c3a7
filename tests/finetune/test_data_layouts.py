"""The layouts that people fine-tune on give the right fields, say so, and ask where they are in doubt."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pandas
import pytest
from safetensors.numpy import load_file

from stepscope.prepare.job import PrepareError
from stepscope.prepare.samples import Samples
from stepscope.prepare.tokens import prepare_examples

from .runs import finetune
from .test_data import LABELS, RECORDS, TEXTS, samples_of, written

PAIRS = [(f"What is {n} and one?", f"It is {n + 1}, as anyone can tell.") for n in range(3)]
CHATS: list[Any] = [[{"role": "user", "content": ask}, {"role": "assistant", "content": say}] for ask, say in PAIRS]
SHAREGPT = [[{"from": "human", "value": ask}, {"from": "gpt", "value": say}] for ask, say in PAIRS]
PARTS = [[{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in chat] for chat in CHATS]


def lines(records: Any) -> str:
    return "\n".join(map(json.dumps, records))


CHAT_FORMS = {
    "messages.jsonl": lines({"id": "c 1", "source": "a forum", "messages": chat} for chat in CHATS),
    "sharegpt.json": json.dumps([{"id": "identity_0", "conversations": chat} for chat in SHAREGPT], indent=1),
    "parts.jsonl": lines({"dialog": chat} for chat in PARTS),
    "bare.jsonl": lines(CHATS),
    "bare.json": json.dumps(CHATS),
    "wrapped.json": json.dumps({"version": 1, "examples": [{"messages": chat} for chat in CHATS]}),
    "split.jsonl": lines({"prompt": chat[:1], "completion": chat[1:]} for chat in CHATS),
    "with-prompt.jsonl": lines({"prompt": ask, "messages": chat} for (ask, _), chat in zip(PAIRS, CHATS)),
    "pandas.csv": pandas.DataFrame({"messages": CHATS}).to_csv(),
    "one-column.csv": pandas.DataFrame({"messages": map(json.dumps, CHATS)}).to_csv(index=False),
    "pandas.json": pandas.DataFrame({"messages": CHATS}).to_json(),
    "notepad.jsonl": lines({"messages": chat} for chat in CHATS).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("name", CHAT_FORMS)
def test_every_chat_layout_gives_the_same_conversations(tmp_path: Path, name: str) -> None:
    path = written(tmp_path, name, CHAT_FORMS[name])
    assert samples_of(path, "causal") == Samples(CHATS)
    assert samples_of(path, "seq2seq") == Samples([chat[:1] for chat in CHATS], [say for _, say in PAIRS])


def test_parquet_and_saved_data_sets_hold_conversations(tmp_path: Path) -> None:
    import datasets

    data = datasets.Dataset.from_dict({"messages": CHATS})
    data.to_parquet(tmp_path / "chats[1].parquet")
    datasets.DatasetDict(train=data).save_to_disk(tmp_path / "saved")
    for source in (tmp_path / "chats[1].parquet", tmp_path / "saved", next(tmp_path.glob("saved/train/*.arrow"))):
        assert samples_of(source, "causal") == Samples(CHATS)


def test_a_single_conversation_is_one_sample(tmp_path: Path) -> None:
    assert samples_of(written(tmp_path, "one.json", lines([{"messages": CHATS[0]}])), "causal").texts == CHATS[:1]


@pytest.mark.parametrize(
    ("ask", "say"),
    [
        ("prompt", "completion"),
        ("Question", "Answer"),
        ("input", "output"),
        ("source", "target"),
        ("query", "response"),
    ],
)
def test_a_prompt_comes_with_its_completion(tmp_path: Path, ask: str, say: str) -> None:
    path = written(tmp_path, "pairs.jsonl", lines({"id": "a1", say: b, ask: a} for a, b in PAIRS))
    samples = samples_of(path, "causal")
    assert samples.texts == list(map("\n".join, PAIRS))
    assert f"3 samples: text from '{ask}' and completions from '{say}'" in samples.origin
    assert samples_of(path, "seq2seq") == Samples([a for a, _ in PAIRS], [b for _, b in PAIRS])


def test_an_instruction_may_lack_its_input(tmp_path: Path) -> None:
    records = [{"instruction": "Add them.", "input": given, "output": "It is 3."} for given in ("1 and 2", "")]
    path = written(tmp_path, "alpaca.json", json.dumps(records))
    assert samples_of(path, "causal").texts == ["Add them.\n1 and 2\nIt is 3.", "Add them.\nIt is 3."]
    assert samples_of(path, "seq2seq") == Samples(["Add them.\n1 and 2", "Add them."], ["It is 3."] * 2)


DOCUMENTS = {
    **{how: pandas.DataFrame(RECORDS).to_json(orient=how) for how in ("columns", "index", "split", "table", "records")},
    "lists": json.dumps(pandas.DataFrame(RECORDS).to_dict("list")),
    "wrapped": json.dumps({"version": "v1.0", "authors": ["A B"], "data": RECORDS}),
    "nested": json.dumps({"result": {"count": 6, "items": RECORDS}}),
    "splits": json.dumps({"test": RECORDS[:2], "train": RECORDS}),
    "by-id": json.dumps({f"doc-{record['id']}": record for record in RECORDS}),
}


@pytest.mark.parametrize("layout", DOCUMENTS)
def test_every_json_layout_gives_the_same_samples(tmp_path: Path, layout: str) -> None:
    assert samples_of(written(tmp_path, "data.json", DOCUMENTS[layout])) == Samples(TEXTS, [], LABELS, ["0", "1"])


@pytest.mark.parametrize("first", ["Chapter one", "Comment, he asked, could it be", "\tIndented, as in a book"])
def test_prose_is_no_table(tmp_path: Path, first: str) -> None:
    prose = [first, "Yes, he said, it is.", "Comment, he asked, could it be", *["\tNo, she said, never."] * 9]
    samples = samples_of(written(tmp_path, "novel.txt", "\n".join(prose)), "causal")
    assert samples.texts == [line.strip() for line in prose]
    assert samples.origin == "--data gave 12 samples. It was read as plain text, a sample a line; UTF-8."


def test_the_text_is_the_column_of_sentences(tmp_path: Path) -> None:
    rows = [
        f"Home side wins a match by {n} goals to nil,The Post,https://host.example/{'a' * 80},{n % 2}" for n in range(4)
    ]
    samples = samples_of(written(tmp_path, "news.csv", "\n".join(["headline,source,link,category", *rows])))
    assert samples.origin == (
        "--data gave 4 samples: text from 'headline' and 2 classes from 'category'. It was read as CSV; UTF-8."
    )


def test_a_class_with_a_columns_name_is_no_header(tmp_path: Path) -> None:
    path = written(tmp_path, "kinds.csv", "v1,v2\n" + "question,Is it so\nother,It is so\n".replace("so", "{}") * 2)
    path.write_text(path.read_text().format(*"abcd"))
    assert samples_of(path).texts == ["Is it a", "It is b", "Is it c", "It is d"]


def test_columns_may_lack_a_name(tmp_path: Path) -> None:
    content = "v1,v2,,,\nspam,Win \u00a35 now,,,\nham,See you,later,,\nham,On my way,,,\nspam,Call us now,,,\n"
    samples = samples_of(written(tmp_path, "spam.csv", content.encode("cp1252")))
    assert (samples.texts[:2], samples.labels) == (["Win \u00a35 now", "See you"], [1, 0, 0, 1])
    assert "guessed to be cp1252" in samples.origin


def test_a_code_page_is_named_or_asked_for(tmp_path: Path) -> None:
    def saved(text: str, encoding: str) -> Path:
        return written(tmp_path, "excel.csv", ("text,label\n" + f"{text},1\nb,0\n" * 9).encode(encoding))

    russian = "Очень хороший и совсем нескучный фильм"
    samples = samples_of(saved(russian, "cp1251"))
    assert samples.texts[0] == russian
    assert "guessed to be cp1251" in samples.origin
    with pytest.raises(PrepareError, match=r"--encoding, such as .*cp932"):
        samples_of(saved("とても良い映画だと思います", "shift_jis"))


LONG = "Some words that make a whole sentence"


@pytest.mark.parametrize(
    ("record", "task", "question", "flags", "text"),
    [
        (
            {"premise": LONG, "hypothesis": LONG},
            "causal",
            "'premise', 'hypothesis'.*--text-column",
            ["premise,hypothesis"],
            f"{LONG}\n{LONG}",
        ),
        (
            {"prompt": LONG, "chosen": "Yes it is so, truly", "rejected": LONG},
            "causal",
            "'chosen', 'rejected'.*--text-column",
            ["prompt", "chosen"],
            f"{LONG}\nYes it is so, truly",
        ),
        (
            {"chosen": CHATS[0], "rejected": CHATS[1]},
            "causal",
            "'chosen', 'rejected'.*--text-column",
            ["chosen"],
            CHATS[0],
        ),
        (
            {"prompt": "Why so", "output": LONG, "answer": "It is"},
            "seq2seq",
            "'output', 'answer'.*--label-column",
            ["", "answer"],
            "Why so",
        ),
        ({"id": "a1", "lang": "en", "input_ids": [1, 2]}, "causal", "--text-column.*input_ids", ["lang"], "en"),
        (
            {"title": "A b", "paragraphs": [{"context": LONG}]},
            "causal",
            "'paragraphs'.*--text-column",
            ["title"],
            "A b",
        ),
    ],
    ids=range(6),
)
def test_doubt_is_a_question_that_a_flag_settles(
    tmp_path: Path, record: Any, task: str, question: str, flags: list[str], text: Any
) -> None:
    path = written(tmp_path, "doubt.jsonl", lines([record] * 2))
    with pytest.raises(PrepareError, match=question):
        samples_of(path, task)
    assert samples_of(path, task, *flags).texts == [text] * 2


def test_records_under_several_keys_are_a_question(tmp_path: Path) -> None:
    path = written(tmp_path, "two.json", json.dumps({"old": RECORDS[:2], "new": RECORDS}))
    with pytest.raises(PrepareError, match=r"old, new.*--text-column"):
        samples_of(path)
    assert samples_of(path, text="new.text").texts == TEXTS


VOCABULARY = ["?", "<s>", "</s>", "<user>", "<assistant>", "user:", "assistant:", "hi", "yes"]
TEMPLATE = "<s>{% for m in messages %} <{{ m.role }}> {{ m.content }}{% endfor %} </s>"


def chat_job(folder: Path, template: str | None) -> dict[str, Any]:
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(VOCABULARY)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    written(folder, "tokenizer_config.json", '{"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}')
    written(folder, "config.json", '{"model_type": "llama"}')
    if template:
        written(folder, "chat_template.jinja", template)
    chat = [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "yes"}]
    spec = {
        **dict.fromkeys(("text-column", "label-column", "encoding"), ""),
        "data": str(written(folder, "chat.jsonl", lines([{"conversations": chat}]))),
        "model": str(folder),
        "weights": "random",
        "seq-len": 16,
        "target-len": 0,
    }
    return {"spec": spec, "model_folder": str(folder), "task": "causal", "vocabulary": 9, "samples_needed": 1}


def test_conversations_go_through_the_chat_template(tmp_path: Path) -> None:
    for template, tokens, note in [
        (None, "<s> user: hi assistant: yes </s>", "no chat template"),
        (TEMPLATE, "<s> <user> hi <assistant> yes </s>", "chat template laid out"),
    ]:
        prepare_examples(job := chat_job(tmp_path, template))
        assert [VOCABULARY[token] for token in load_file(job["examples"])["inputs"]] == tokens.split()
        assert note in job["notes"][1]
    with pytest.raises(PrepareError, match=r"chat\.jsonl.*roles user, assistant \(No users"):
        prepare_examples(chat_job(tmp_path, "{{ raise_exception('No users') }}"))


def test_a_run_says_what_it_took_also_from_the_cache(stepscope: Any, tmp_path: Path) -> None:
    written(tmp_path, "chat.jsonl", CHAT_FORMS["messages.jsonl"])
    written(tmp_path, "model.json", '{"model_type": "gpt2", "n_embd": 8, "n_head": 1, "n_layer": 1, "vocab_size": 99}')
    origin = "--data gave 3 samples: conversations from 'messages'. It was read as JSON Lines; UTF-8."
    for _ in range(2):
        run = finetune(stepscope, "--model", "model.json", "--data", "chat.jsonl", "--steps", 1, "--kernels", "off")
        assert origin in run.errors
        assert (origin,) in run.query("SELECT text FROM notes")


def test_records_with_a_sender_are_no_conversation(tmp_path: Path) -> None:
    mails = [{**record, "from": "Ann"} for record in RECORDS]
    for document in (mails, {"mails": mails}):
        assert samples_of(written(tmp_path, "mails.json", json.dumps(document))).texts == TEXTS


def test_classes_that_alternate_are_found_in_a_long_file(tmp_path: Path) -> None:
    path = written(tmp_path, "long.csv", "text,stars\n" + "a,1\nb,5\n" * 750)
    assert samples_of(path).class_names == ["1", "5"]
