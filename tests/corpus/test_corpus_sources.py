import csv
import gzip
import io
import json
import unicodedata

import numpy as np
import pyarrow.parquet
import pytest
from texts import text_of, written, zipf_ids

from spectral.corpus import sources
from spectral.corpus.recording import corpus_name, corpus_plan
from spectral.corpus.sources import Reading
from spectral.corpus.spectrum import corpus_spectrum
from spectral.corpus.words import Lexicon, Tokenizer
from spectral.errors import SpectralError

TEXT = text_of(zipf_ids(1500, 40)).replace("w1", "Été").replace("w2", "çà")
LINES = TEXT.splitlines()


def values(path, tokenizer="words", **reading):
    return corpus_spectrum(path, tokenizer=tokenizer, reading=Reading(**reading)).singular_values


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def table(delimiter):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([("id", "Text"), *enumerate(LINES)])
    return stream.getvalue()


JSONL = "".join(json.dumps({"id": at, "text": line}) + "\n" for at, line in enumerate([*LINES, None]))
FORMS = {
    "mark.txt": TEXT.encode("utf-8-sig"),
    "crlf.txt": TEXT.replace("\n", "\r\n"),
    "cr.txt": TEXT.replace("\n", "\r"),
    "decomposed.txt": unicodedata.normalize("NFD", TEXT),
    "upper.txt": TEXT.upper(),
    "hard-spaces.txt": TEXT.replace(" ", "\xa0"),
    "joined.txt": "\n\ufeff".join(LINES),
    "wiki.txt": f'<doc id="1" url="u" title="T">\r\n{TEXT}</doc>\r\n',
    "a.txt.gz": gzip.compress(TEXT.encode()),
    "a.jsonl": JSONL,
    "a.JSONL.gz": gzip.compress(JSONL.encode("utf-8-sig")),
    "a.csv": table(",").encode("utf-8-sig"),
    "semicolons.csv": table(";"),
    "escaped.json": json.dumps([{"text": line} for line in LINES]),
    "wrapped.json.gz": gzip.compress(json.dumps({"data": [{"text": line} for line in LINES]}).encode()),
    "strings.json": json.dumps(LINES),
    "a.tsv": table("\t"),
}


@pytest.mark.parametrize("name", FORMS)
def test_how_a_text_is_saved_changes_nothing(tmp_path, name):
    clean, other = saved(tmp_path, "clean", TEXT), saved(tmp_path, name, FORMS[name])
    for tokenizer in Tokenizer:
        assert np.array_equal(values(other, tokenizer), values(clean, tokenizer))


def test_folders_standard_input_and_named_encodings(tmp_path, monkeypatch):
    expected = values(saved(tmp_path, "clean", TEXT))
    (folder := tmp_path / "books" / "inner").mkdir(parents=True)
    saved(folder.parent, "a.txt", "\n".join(LINES[:50]))
    saved(folder, "b.txt", "\n".join(LINES[50:]))
    saved(folder, ".DS_Store", b"\0\xff")
    assert np.array_equal(values(folder.parent), expected)
    saved(folder, "cover.png", b"\x89PNG\0")
    assert np.array_equal(values(folder.parent, glob="*.txt"), expected)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(JSONL.encode())))
    assert np.array_equal(values("-", layout="jsonl"), expected)
    for encoding in ("latin-1", "utf-16"):
        assert np.array_equal(
            values(saved(tmp_path, "e", TEXT.encode(encoding)), encoding=encoding), expected
        )


def test_parquet_and_joined_columns(tmp_path):
    expected = values(saved(tmp_path, "clean", TEXT))
    parts = (line.partition(" ") for line in LINES)
    records = [{"Title": title, "page": {"body": body}} for title, _, body in parts]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    assert np.array_equal(values(tmp_path / "a.parquet", column="title + page.body"), expected)
    latin = saved(tmp_path, "a.csv", table(";").encode("cp1252"))
    assert np.array_equal(values(latin, encoding="cp1252"), expected)


def test_the_standard_library_is_built_in():
    assert corpus_spectrum("stdlib", limit=5000, vocabulary=200).tokens == 5000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "empty"),
        ("a.txt", " \n...\n", "empty"),
        ("a.txt", "a few words", "too small: it has 3 words"),
        ("a.txt", "la " * 500, "too repetitive"),
        ("a.txt", bytes(range(256)), "binary"),
        ("a.txt", b"a\0b " * 200, "NUL"),
        ("a.txt", TEXT.encode("latin-1"), "another encoding.*--encoding"),
        ("a.txt", TEXT.encode("utf-16"), "another encoding"),
        ("a.gz", gzip.compress(TEXT.encode())[:200], "Cannot read"),
        ("a.gz", TEXT, "Not a gzipped"),
        ("a.jsonl", '{"body": "x"}', "line 1 has no text.*'body'.*--column"),
        ("a.jsonl", '{"text": "x"}\n{"text": ', "line 2 is not valid JSON"),
        ("a.csv", "id,body\n1,x\n", "no header.*--column"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_bad_input_names_its_cause(tmp_path, name, content, message):
    with pytest.raises(SpectralError, match=message):
        values(saved(tmp_path, name, content))


def test_bad_arguments_name_their_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 100)
    (tmp_path / "empty").mkdir()
    path = saved(tmp_path, "a.txt", TEXT)
    calls = {
        "No such file": lambda: values(tmp_path / "absent"),
        "holds no file": lambda: values(tmp_path / "empty"),
        "Name a file": lambda: values([]),
        "Unknown text encoding": lambda: values(path, encoding="klingon"),
        "no layout": lambda: values(path, layout="xml"),
        "no tokenizer": lambda: values(path, "bpe"),
        "window must be": lambda: corpus_spectrum(path, window=0),
        "values must be": lambda: corpus_spectrum(path, values=10**6),
        "no white space": lambda: values(saved(tmp_path, "b.txt", "x" * 1000)),
    }
    for message, call in calls.items():
        with pytest.raises(SpectralError, match=message):
            call()


@pytest.mark.parametrize(
    ("tokenizer", "text", "expected"),
    [
        ("words", "It's it—IT, snake_case", [0, 1, 0, 0, 2]),
        ("words", "हिन्दी भाषा हिन्दी", [0, 1, 0]),
        ("punctuation", "a, b, a", [0, 1, 2, 1, 0]),
        ("whitespace", "a, b A, a", [0, 1, 0, 2]),
    ],
)
def test_tokenizers(tokenizer, text, expected):
    assert Lexicon(tokenizer).encode(text).tolist() == expected


def test_names_are_safe():
    paths = ["-", "stdlib", "x/My Notes.jsonl.gz", ["a.txt", "b.txt"]]
    assert [corpus_name(each) for each in paths] == ["stdin", "stdlib", "My-Notes", "a-and-1-more"]


def test_the_protocol_follows_the_words_and_not_the_file(tmp_path):
    def protocol(file):
        return corpus_plan(file, "spectrum").manifest.protocol

    path = written(tmp_path / "tale.txt", zipf_ids(8000, 300))
    (tmp_path / "copy.txt").write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert protocol(tmp_path / "copy.txt") == protocol(path)
    assert protocol(written(tmp_path / "other.txt", zipf_ids(8000, 300, seed=1))) != protocol(path)
