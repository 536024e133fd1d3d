"""URLs are only parsed and masked here. Nothing connects to them."""

import random
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from sqlalchemy import make_url

from everselect import InputError
from everselect.addresses import shown, without_secrets
from everselect.io.tables.database import plain_url


@pytest.mark.parametrize(
    ("url", "harmless", "password"),
    [
        ("postgresql://me:p%40w@db.example:5432/plant", "postgresql://me:***@db.example:5432/plant", "p@w"),
        ("postgresql://my user:a/b?c d@db.example/plant", "postgresql://my user:***@db.example/plant", "a/b?c d"),
        ("postgresql://me@corp:pw@db.example/plant", "postgresql://me@corp:***@db.example/plant", "pw"),
        ("postgresql://db.example?password=s3@cr", "postgresql://db.example", None),
        ("mssql+pyodbc://db.example/plant?driver=ODBC Driver&UID=me@corp", "mssql+pyodbc://db.example/plant", None),
    ],
)
def test_a_url_is_shown_by_its_harmless_parts(url, harmless, password):
    assert shown(url) == shown(shown(url)) == harmless
    plain = plain_url(url, "url")
    assert (urlsplit(plain).hostname, make_url(plain).host, make_url(plain).password) == (*["db.example"] * 2, password)


@pytest.mark.parametrize(
    "rest",
    [
        "me@db.example:5432/plant?password=s3@cr",
        "me:s3@cr?s3@db.example/plant",
        "me:s3@cr@db.example/plant",
        "me:s3@cr/s3@db.example/plant",
        "me:12/s3@db.example/plant",
        "me@db.example/plant&password=s3",
        "me@db.example;PWD=s3",
        "me:s3",
    ],
)
def test_a_url_with_two_readings_is_refused(rest):
    with pytest.raises(InputError, match="two ways") as refusal:
        plain_url(f"postgresql://{rest}", shown(f"postgresql://{rest}"))
    assert "s3" not in str(refusal.value)


def test_no_password_is_shown_or_taken_for_the_host():
    rng, n_accepted = random.Random(0), 0
    places = ["me:{}@db.example/plant", "me@db.example:5432/plant?password={}", "me:x@db.example?a=b c&pwd={}"]
    for _ in range(2000):
        password = "".join(rng.choices(["s3", "s3", "7", *"@:/?#&;= %[]\\'\t"], k=rng.randint(1, 6)))
        url = "postgresql://" + rng.choice(places).format(password)
        assert "s3" not in shown(url), url
        assert "s3" not in without_secrets(f"{url} or {url!r} or {Path(url)} in {Path(url).parent}", [url]), url
        try:
            assert make_url(plain_url(url, "url")).host == "db.example", url
            n_accepted += 1
        except InputError:
            pass
    assert n_accepted > 1000
