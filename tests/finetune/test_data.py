"""Data files, as people and spreadsheets save them, give the same samples as clean ones."""

from __future__ import annotations

import csv
import gzip
import io
import json
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepscope.prepare.job import PrepareError
from stepscope.prepare.samples import Samples, take_samples
from stepscope.prepare.sources import read_table

TEXTS = ["Caf\u00e9, tr\u00e8s bon; \u20ac5", 'He said "no"', "Two\nlines", "=1+1", "Plain words here", "Good"]
LABELS = [1, 0, 0, 1, 1, 0]
RECORDS = [{"id": number, "text": text, "label": label} for number, (text, label) in enumerate(zip(TEXTS, LABELS))]


def table_text(header: str = "id,text,label", delimiter: str = ",", records: Any = RECORDS, **options: Any) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", **options)
    writer.writerows([header.split(","), *(record.values() for record in records)])
    return text.getvalue()


def samples_of(source: Path, task: str = "classification", text: str = "", label: str = "", **options: Any) -> Samples:
    table = read_table(str(source), [text, label], 100, options.get("encoding", ""))
    return take_samples(table, task, text, label, options.get("known", []), options.get("limit", 100))


def written(folder: Path, name: str, content: str | bytes) -> Path:
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


CLEAN = table_text()
JSON_LINES = "\n".join(map(json.dumps, RECORDS))
FORMS = {
    "clean.csv": CLEAN,
    "no-suffix": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "utf16-without-mark.csv": CLEAN.encode("utf-16-be"),
    "windows.csv": CLEAN.encode("cp1252"),
    "utf32.csv": CLEAN.encode("utf-32"),
    "trailing-commas.csv": ",,,,,,\n" + CLEAN.replace(",1\n", ",1,,\n"),
    "semicolons.csv": table_text(delimiter=";"),
    "announced.csv": "sep=;\n" + table_text(delimiter=";"),
    "tabs.tsv": table_text(delimiter="\t"),
    "excel-unicode.txt": table_text(delimiter="\t").encode("utf-16"),
    "quoted.csv": table_text(quoting=csv.QUOTE_ALL),
    "empty-rows.csv": "\n,,\n" + CLEAN.replace("\n3,", "\n,,\n\n3,") + ",,\n\n",
    "title.csv": "Reviews, March\nText\n\n" + CLEAN,
    "padded-title.csv": "Reviews;;\n;;\n" + table_text(delimiter=";"),
    "upper-case.CSV": table_text("ID, Text , LABEL"),
    "other-names.csv": table_text("n,opinion,stars"),
    "two-row-header.csv": "a,b,c\n" + table_text("n,opinion,stars"),
    "exponents.csv": CLEAN.replace(",1\n", ",1.00E+00\n"),
    "no-header.csv": CLEAN.partition("\n")[2],
    "repeated-header.csv": CLEAN.replace("\n3,", "\nid,text,label\n3,"),
    "decimal-labels.csv": CLEAN.replace(",1\n", ",1.0\n"),
    "packed.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "lines.jsonl": JSON_LINES,
    "misnamed.csv": JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "array.json": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_samples(tmp_path: Path, name: str) -> None:
    assert samples_of(written(tmp_path, name, FORMS[name])) == Samples(TEXTS, [], LABELS, ["0", "1"])


def test_parquet_and_data_sets_give_the_same_samples(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    import datasets
    import pyarrow.parquet

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    folder = tmp_path / "reviews"
    folder.mkdir()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), folder / "train.parquet")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS[:2]), folder / "test.parquet")
    assert samples_of(folder / "train.parquet") == samples_of(folder) == Samples(TEXTS, [], LABELS, ["0", "1"])
    assert samples_of(Path(f"{folder}::test")).texts == TEXTS[:2]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text('ab \u00e9,;"|\t\n', max_size=12).map(lambda text: f"x{text}".strip()), min_size=2, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_text_survives_any_dialect(tmp_path_factory: Any, texts: list[str], delimiter: str, encoding: str) -> None:
    records = [{"text": text, "label": number % 2} for number, text in enumerate(texts)]
    content = table_text("text,label", delimiter, records).encode(encoding)
    assert samples_of(written(tmp_path_factory.getbasetemp(), "any.csv", content)).texts == texts


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1254", "Bu film g\u00fczel de\u011fil"),
        ("shift_jis", "\u826f\u3044\u6620\u753b"),
    ],
)
def test_other_encodings_can_be_named(tmp_path: Path, encoding: str, text: str) -> None:
    path = written(tmp_path, "other.csv", f'text,label\n"{text}",1\nb,0\n'.encode(encoding))
    assert samples_of(path, encoding=encoding).texts == [text, "b"]
    for wrong in ("utf-8", "no-such-encoding"):
        with pytest.raises(PrepareError, match=r"other\.csv.*--encoding"):
            samples_of(path, encoding=wrong)


@pytest.mark.parametrize(
    "text",
    [TEXTS[0], "\u2605\u2605 \u00bd \u2122!!", "%%$#@!~~^^&*", "NA", "007", "long " * 50_000 + "text"],
    ids=range(6),
)
def test_odd_text_stays_as_it_is(tmp_path: Path, text: str) -> None:
    assert samples_of(written(tmp_path, "odd.csv", f'text,label\n"{text}",1\nb,0\n')).texts == [text, "b"]


def test_tab_separated_text_may_begin_with_a_quotation(tmp_path: Path) -> None:
    path = written(tmp_path, "corpus.tsv", 'text\tlabel\n"No" he said\t1\nb\t0\n')
    assert samples_of(path).texts == ['"No" he said', "b"]


def test_plain_text_keeps_its_commas(tmp_path: Path) -> None:
    path = written(tmp_path, "lines.txt", "One, two\n\nThree, four\n[five], six\n")
    assert samples_of(path, "causal") == Samples(["One, two", "Three, four", "[five], six"])
    assert "no labels" in samples_of(path).notes[0]


def test_chosen_columns_and_nested_targets(tmp_path: Path) -> None:
    path = written(tmp_path, "pairs.jsonl", '{"translation": {"en": "cat", "de": "Katze"}}')
    assert samples_of(path, "seq2seq", "translation.en", "Translation.DE") == Samples(["cat"], ["Katze"])


def test_classes_keep_the_models_order_and_gaps_are_counted(tmp_path: Path) -> None:
    path = written(tmp_path, "named.csv", "text,label\na,Good\nb,bad\nc,#N/A\n,good\nd,GOOD\n")
    samples = samples_of(path, known=["GOOD", "BAD"])
    assert (samples.labels, samples.class_names) == ([0, 1, 0], ["GOOD", "BAD"])
    assert samples.notes == ["2 of 5 rows lack a text or a label and were skipped."]


def test_a_large_sorted_file_is_sampled_throughout(tmp_path: Path) -> None:
    path = written(tmp_path, "sorted.csv", "text,label\n" + "a,0\n" * 500 + "b,1\n" * 500)
    assert 30 < sum(samples_of(path).labels) < 70


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.csv", "", "empty"),
        ("header.csv", "text,label\n", "no rows"),
        ("comma.csv", "text,label\na,1\nb, and c,0\nd,1\n", "row 3: 3 cells for 2 columns"),
        ("quote.csv", 'text,label\na,1\n"b,0\nd,1\n', "a quote is missing, misplaced or not closed"),
        ("stray.csv", 'text,label\na,1\n"b,0\nd,1\n"e",0\n', "a quote is missing, misplaced or not closed"),
        ("unlabelled.csv", "text\nsome, words\nmore\n", "no label column"),
        ("two.csv", "text,a,b\n" + "x y,1,0\nz w,0,1\n" * 2, "several columns could be the label"),
        ("twice.csv", "text,text,label\na,b,1\nc,d,0\n", "2 columns are named 'text'"),
        ("constant.csv", "text,label\na,1\nb,1\n", "one class only"),
        ("scores.csv", "text,label\n" + "".join(f"a,{n}.5\n" for n in range(30)), "does not hold classes"),
        ("numbers.csv", "a,b\n1,2\n3,4\n", "no column holds text"),
        ("cut.jsonl", '{"text": "a", "label": 1}\n{"text": "b\n', "line 2: this is not valid JSON"),
        ("values.jsonl", "1\n2\n", "record 1 is not an object"),
        ("mixed.csv", "text,label\n\u00e9,1\n".encode() + b"\xe9,0\n", "encoding is not certain.*--encoding"),
        ("book.xlsx", b"PK\x03\x04rest", "Save the data as CSV"),
        ("noise.csv", bytes(range(256)), "encoding is not certain.*--encoding"),
        ("cut.parquet", b"PAR1rest", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_file_gets_its_cause(tmp_path: Path, name: str, content: str | bytes, cause: str) -> None:
    with pytest.raises(PrepareError, match=cause) as error:
        samples_of(written(tmp_path, name, content))
    assert name in str(error.value)
