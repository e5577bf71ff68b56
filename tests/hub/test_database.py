import asyncio
import sqlite3
from contextlib import closing

import pytest

from anet_cli.common.commits import GroupCommit
from anet_cli.common.database import DatabaseError, explain, migrate, open_database, transaction

FIRST = "CREATE TABLE notes (text TEXT); INSERT INTO notes VALUES ('a; b') -- a comment; with a semicolon"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def db(path):
    with closing(open_database(path, "test", ["CREATE TABLE notes (text TEXT)"])) as connection:
        yield connection


def committed(path):
    with closing(sqlite3.connect(path)) as other:
        return other.execute("SELECT * FROM notes").fetchall()


def note(db, text, then=None):
    db.execute("INSERT INTO notes VALUES (?)", (text,))
    if then:
        raise then
    return text


def test_a_new_database_is_private_and_flushes_each_commit(db, path):
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    assert db.execute("PRAGMA synchronous").fetchone() == (2,)


def test_only_new_steps_run_and_data_is_kept(path):
    open_database(path, "test", [FIRST]).close()
    steps = [
        FIRST,
        "ALTER TABLE notes ADD size INT",
        lambda db: db.execute("UPDATE notes SET size = length(text)"),
    ]
    for _ in range(2):
        open_database(path, "test", steps).close()
    assert committed(path) == [("a; b", 4)]


def test_a_failed_migration_leaves_the_old_version_usable(path):
    open_database(path, "test", [FIRST]).close()
    with pytest.raises(DatabaseError, match="no such table"):
        open_database(path, "test", [FIRST, "DELETE FROM notes", "DROP TABLE missing"])
    open_database(path, "test", [FIRST]).close()
    assert committed(path) == [("a; b",)]


def test_a_newer_schema_is_refused(db, path):
    with pytest.raises(DatabaseError, match="version 1 and this release knows 0: upgrade"):
        open_database(path, "test", [])


def test_schemas_in_one_file_have_their_own_versions(db):
    migrate(db, "extension", ["CREATE TABLE extra (a)", "CREATE TABLE more (a)"])
    assert dict(db.execute("SELECT * FROM schema_versions")) == {"test": 1, "extension": 2}


def test_a_damaged_file_is_named_and_left_alone(path):
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(DatabaseError, match=r"store\.db: file is not a database: restore it"):
        open_database(path, "test", [FIRST])
    assert path.read_bytes() == b"not a database" * 100


def test_an_inner_transaction_is_undone_alone(db, path):
    with transaction(db):
        note(db, "kept")
        with pytest.raises(KeyError), transaction(db):
            note(db, "undone", KeyError())
    assert committed(path) == [("kept",)]


async def write(commits, text, then=None, **options):
    with commits.write(**options) as db:
        note(db, text, then)
    await commits.durable()
    return text


async def test_a_group_shares_one_commit_and_a_failure_stays_its_own(db, path):
    statements, undone = [], []
    commits = GroupCommit(db, on_undo=lambda: undone.append(True))
    db.set_trace_callback(statements.append)
    with commits.write():
        note(db, "nobody waits")
    writes = write(commits, "a"), write(commits, "b", KeyError()), write(commits, "c")
    a, b, c = await asyncio.gather(*writes, return_exceptions=True)
    assert (a, type(b), c, undone) == ("a", KeyError, "c", [True])
    assert committed(path) == [("nobody waits",), ("a",), ("c",)]
    assert statements.count("COMMIT") == 1


async def test_callbacks_run_once_and_only_after_a_commit(db, path):
    commits, seen = GroupCommit(db), []

    def look():
        seen.append(committed(path))

    with pytest.raises(KeyError), commits.write(checks_first=True):
        commits.after_commit(lambda: seen.append("undone"))
        note(db, "undone", KeyError())
    for text in "ab":
        with commits.write():
            note(db, text)
            commits.after_commit(look)
    await commits.durable()
    assert seen == [[("a",), ("b",)]]


async def test_half_a_write_without_a_savepoint_fails_its_group(db, path):
    commits = GroupCommit(db)
    writes = write(commits, "a"), write(commits, "b", KeyError(), checks_first=True)
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(each) for each in outcomes] == [sqlite3.OperationalError, KeyError]
    assert committed(path) == []


async def test_a_full_disk_never_reports_a_lost_write_as_done(db, path):
    db.execute("PRAGMA max_page_count = 10")
    commits = GroupCommit(db)
    writes = [write(commits, text) for text in ("a", "b" * 100_000, "c")]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert explain(outcomes[1]) == "database or disk is full: free some disk space"
    assert committed(path) == [(each,) for each in outcomes if isinstance(each, str)]
    assert await write(commits, "later") == "later"


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(DatabaseError, match=r"3\.35 or later"):
        open_database(tmp_path / "db", "test", [])
