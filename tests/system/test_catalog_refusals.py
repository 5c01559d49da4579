"""Catalogs and stores that refuse, or whose answers are not their own. Each is named, and nothing is lost."""

# ruff: noqa: F811 (fixtures are imported)

import json

import pytest

from harness.catalogs import (  # noqa: F401
    ONE_BY_ONE,
    glue,
    glue_action,
    is_commit,
    json_answer,
    lake,
    rest,
    rest_error,
    rest_server,
)
from harness.proxy import Answer, Proxy
from harness.s3 import bucket, s3_server  # noqa: F401
from harness.server import PASSWORD
from harness.wait import eventually

pytestmark = pytest.mark.slow

PAGE = b"<html>Please sign in</html>"
NOT_ITS_OWN = "Check target.catalog.uri, and any proxy or gateway"
TOKEN = f"to/{PASSWORD}"  # so that every run's output is searched for it


@pytest.fixture
def catalog(request, lake):
    return request.getfixturevalue(lake.keys["type"])


@pytest.fixture
def task(source, calve, lake):
    """Its table would show a change twice if it were applied twice, and lack one that was lost."""
    source.execute("create table t (id int primary key); insert into t values (0)")
    task = lake.task(calve, source.url).configure(tables=[{"match": "*.*", "write": "append"}])
    return task.set("runtime.max_restarts=0")


def behind(*kinds):
    return pytest.mark.parametrize("lake", kinds, indirect=True)


def loads_table(request):
    if glue_action(request):
        return glue_action(request) == "GetTable" and json.loads(request.body)["Name"] == "t"
    return request.method == "GET" and request.path.endswith("/tables/t")


def commits_table(request):
    return (is_commit(request) or glue_action(request) == "UpdateTable") and b'ame":"t"' in request.body


def lists_tables(request):
    return glue_action(request) == "GetTables" or "/tables?" in request.path


def anything(_):
    return True


def glue_error(exception, message, status=400):
    return json_answer({"__type": exception, "Message": message}, status)


def intercept(proxy, picks, answer):
    """`answer` may be a function of the request."""

    def respond(request):
        if not picks(request):
            return proxy.forward(request)
        return answer(request) if callable(answer) else answer

    proxy.responder = respond


def assert_named_and_outlived(mirror, proxy, cases):
    """A row waits in the log through each case. Afterwards each is there once, and none from a second copy."""
    mirror.task.once()
    for number, (picks, answer, *words) in enumerate(cases, 1):
        mirror.source.execute(f"insert into t values ({number})")
        intercept(proxy, picks, answer)
        said = mirror.task.once(expect=1).stderr
        assert all(word in said for word in words), (words, said)
        proxy.responder = proxy.forward
        mirror.task.once()
        assert mirror.rows("t") == [(id_,) for id_ in range(number + 1)], words
    assert mirror.copies() == {"t": 1}


# ---- Answers of something else ----


@behind("rest", ONE_BY_ONE, "glue")
def test_a_gateways_page_is_not_taken_for_a_commit(mirror, catalog):
    cases = [(commits_table, Answer(200, PAGE), NOT_ITS_OWN), (commits_table, Answer(200, b'{"meta'), NOT_ITS_OWN)]
    if mirror.lake.keys["type"] == "rest":
        cases.append((commits_table, json_answer({"status": "queued"}, 202), NOT_ITS_OWN))
    assert_named_and_outlived(mirror, catalog, cases)


@behind(ONE_BY_ONE, "glue")
def test_a_gateways_page_is_not_taken_for_a_missing_table(mirror, task, catalog):
    answers = [Answer(404, PAGE), Answer(404), Answer(200, PAGE), Answer(200), json_answer({})]
    assert_named_and_outlived(mirror, catalog, [(loads_table, answer, NOT_ITS_OWN) for answer in answers])
    for answer in answers[:-1]:
        intercept(catalog, lists_tables, answer)
        assert NOT_ITS_OWN in task.calve.run("show", *mirror.lake.flags(), expect=1).stderr


@behind("rest", ONE_BY_ONE, "glue")
def test_a_commit_that_landed_counts_whatever_became_of_its_answer(mirror, source, task, catalog):
    task.once()
    for number, answer in enumerate([Answer(200, b'{"meta'), Answer(404, PAGE), Answer(403, PAGE)], 1):
        source.execute(f"insert into t values ({number})")
        intercept(catalog, commits_table, lambda request, answer=answer: catalog.forward(request) and answer)
        task.once()
    assert mirror.rows("t") == [(0,), (1,), (2,), (3,)]


def test_a_running_task_outlasts_a_gateway_that_has_lost_its_catalog(mirror, source, task, catalog):
    sync = task.set("runtime.max_restarts=20").start()
    eventually(lambda: mirror.assert_equal("t"))
    intercept(catalog, anything, Answer(404, b"default backend - 404"))
    source.execute("insert into t values (1)")
    eventually(lambda: sync.assert_running() or assert_restarts(sync, 2))
    catalog.responder = catalog.forward
    eventually(lambda: sync.assert_running() or mirror.assert_equal("t"))
    sync.stop()
    assert mirror.copies() == {"t": 1}


def assert_restarts(sync, count):
    assert sync.stderr.count("Starting again") >= count


# ---- Refusals ----


@behind("rest")
def test_each_refusal_of_a_rest_catalog_is_named(mirror, lake, catalog):
    def quote_token(status):
        return lambda request: rest_error(status, f"{request.headers['authorization']} has expired")

    lake.keys["token"] = TOKEN
    cases = [
        (commits_table, quote_token(401), "HTTP 401: Bearer *** has expired. Check the token"),
        (loads_table, quote_token(419), "Check the token"),
        (commits_table, rest_error(403, "No TABLE_WRITE_DATA"), "No TABLE_WRITE_DATA. Give these credentials the"),
        (commits_table, rest_error(501, "Not built"), "target.catalog.transactions: never", "Not built"),
        (anything, Answer(308, headers={"Location": "/elsewhere"}), "set target.catalog.uri to where it leads"),
        (commits_table, rest_error(500, "Commit state unknown"), "HTTP 500: Commit state unknown"),
    ]
    assert_named_and_outlived(mirror, catalog, cases)


def test_each_mistake_in_a_login_is_named(task, lake, catalog):
    keys = dict(lake.keys)
    oauth = {"client_id": "calve", "client_secret": PASSWORD}
    for login, answer, code, words in [
        ({"client_id": "calve"}, None, 2, "needs target.catalog.client_secret"),
        ({"token": f"{PASSWORD}\nX: y"}, None, 1, "has a line break. Give just the token"),
        ({"token": f"${{file:{task.calve.folder}/missing}}"}, None, None, "missing"),
        (oauth, Answer(200, PAGE), 1, "gives no token (HTTP 200). Check client_id"),
        (oauth, json_answer({"error": "invalid_scope", "error_description": PASSWORD}, 400), 1, "invalid_scope"),
    ]:
        intercept(catalog, lambda request: request.path.endswith("/oauth/tokens"), answer)
        refused = task.configure(target=lake.target() | {"catalog": keys | login}).once(expect=code)
        assert refused.code and words in refused.stderr
    assert not lake.bucket.sizes()


@behind(ONE_BY_ONE, "glue")
def test_each_refusal_of_a_signature_is_named(mirror, task, lake, catalog, s3_server):
    """In AWS's words. Its REST catalogs name no exception in the body."""
    keys = s3_server.temporary_keys(lake.bucket.name + "/")
    lake.storage |= {
        "access_key": keys["AccessKeyId"],
        "secret_key": keys["SecretAccessKey"],
        "session_token": keys["SessionToken"],
    }
    is_glue = lake.keys["type"] == "glue"
    if not is_glue:
        lake.keys["signing_name"] = "glue"

    def refuse(exception, message):
        return glue_error(exception, message) if is_glue else json_answer({"message": message}, 403)

    def quote_request(request):
        quoted = f"x-amz-security-token:{request.headers['x-amz-security-token']}"
        return refuse("InvalidSignatureException", f"The request signature we calculated does not match.\n{quoted}\n")

    token_is = "The security token included in the request is"
    cases = [
        (commits_table, refuse("ExpiredTokenException", f"{token_is} expired"), "Give new credentials"),
        (anything, refuse("UnrecognizedClientException", f"{token_is} invalid."), "Check the access key"),
        (anything, refuse("InvalidSignatureException", "Signature expired: 20240101T000000Z"), "Set this host's clock"),
        (anything, quote_request, "x-amz-security-token:***", "Check the secret key"),
    ]
    assert_named_and_outlived(mirror, catalog, cases)
    assert not [process for process in task.calve.processes if keys["SessionToken"][:40] in process.stderr]


@behind("glue")
def test_each_refusal_of_glue_is_named(mirror, lake, catalog):
    def hide_version(request):
        answer = json.loads(catalog.forward(request).body)
        del answer["Table"]["VersionId"]
        return json_answer(answer)

    def creates(request):
        return glue_action(request) == "CreateDatabase"

    lake.keys["id"] = "123456789012"
    intercept(catalog, creates, glue_error("AccessDeniedException", "No"))
    assert "Allow glue:CreateDatabase" in mirror.task.once(expect=1).stderr
    catalog.responder = catalog.forward
    cases = [
        (commits_table, glue_error("com.amazonaws.glue#AccessDeniedException", "No"), "Allow glue:UpdateTable"),
        (commits_table, glue_error("OperationTimeoutException", "Too slow"), "refused UpdateTable", "Too slow"),
        (commits_table, glue_error("EntityNotFoundException", "Just dropped"), "Just dropped"),
        (loads_table, hide_version, "no version id", "Check target.catalog.uri"),
    ]
    assert_named_and_outlived(mirror, catalog, cases)
    assert {json.loads(request.body)["CatalogId"] for request in catalog.requests} == {"123456789012"}


@behind("glue")
def test_glue_gets_new_keys_at_once_when_it_refuses_the_old(mirror, source, task, lake, catalog, s3_server):
    old, new = (s3_server.temporary_keys(lake.bucket.name + "/") for _ in range(2))
    file = task.calve.folder / "credentials"

    def provide(keys):
        fields = {
            "access_key_id": "AccessKeyId",
            "secret_access_key": "SecretAccessKey",
            "session_token": "SessionToken",
        }
        file.write_text("[default]\n" + "".join(f"aws_{name} = {keys[field]}\n" for name, field in fields.items()))

    provide(old)
    del lake.storage["access_key"], lake.storage["secret_key"]
    sync = task.start(env={"AWS_SHARED_CREDENTIALS_FILE": str(file)})
    eventually(lambda: mirror.assert_equal("t"))
    provide(new)
    refusal = glue_error("UnrecognizedClientException", "The security token included in the request is invalid.")
    intercept(catalog, lambda request: old["AccessKeyId"] in request.headers["authorization"], refusal)
    source.execute("insert into t values (1)")
    eventually(lambda: sync.assert_running() or mirror.assert_equal("t"))
    sync.stop()


# ---- Names that others take ----


@behind(ONE_BY_ONE, "glue")
def test_a_table_whose_creation_went_unheard_is_taken_up(mirror, task, catalog):
    def creates(request):
        is_creation = request.path.endswith("/tables") or glue_action(request) == "CreateTable"
        return is_creation and b'ame":"t"' in request.body

    statuses = []

    def lose_success(request):
        answer = catalog.forward(request)
        statuses.append(answer.status)
        return None if answer.status == 200 else answer

    intercept(catalog, creates, lose_success)
    mirror.assert_follows()
    assert statuses[-2:] in ([200, 409], [200, 400]), "its second copy is refused"


@behind(ONE_BY_ONE, "glue")
def test_a_rename_spares_a_table_that_has_just_taken_the_name(mirror, source, task, lake, catalog):
    task.once()
    source.execute("insert into t values (1); alter table t rename to u")

    def take_name(request):
        answer = catalog.forward(request)
        catalog.responder = catalog.forward
        with lake.catalog() as theirs:
            theirs.create_table("public.u", lake.table("public.t").schema(), f"{lake.bucket.url}/theirs")
        return answer

    intercept(catalog, commits_table, take_name)
    assert "taken its new name, public.u. Drop or rename that table" in task.once(expect=1).stderr
    assert lake.table("public.u").location().endswith("/theirs")
    with lake.catalog() as theirs:
        theirs.drop_table("public.u")
    mirror.assert_follows()
    assert mirror.rows("u") == [(0,), (1,)]


# ---- The store ----


def test_files_that_only_a_lost_manifest_list_named_leave_the_bucket(mirror, source, task, lake):
    task.configure(tables=[{"match": "*.*"}]).once()
    old = lake.data_files("public.t")
    lost = lake.table("public.t").current_snapshot().manifest_list
    lake.bucket.server.client.delete_object(Bucket=lake.bucket.name, Key=lost.removeprefix(f"{lake.bucket.url}/"))
    source.execute("delete from t; insert into t values (1)")
    task.set("runtime.max_restarts=3").once()
    task.run("compact", "--purge")
    assert old <= lake.files("public.t")
    source.execute("insert into t values (2)")
    mirror.assert_syncs()
    assert not old & lake.files("public.t")
    assert "calve.lost-before" not in lake.table("public.t").properties


def test_a_gateways_page_is_not_taken_for_a_stored_file(mirror, lake, s3_server):
    def writes(folder):
        return lambda request: request.method == "PUT" and f"/public/t/{folder}/" in request.path

    full = Answer(400, b"<Error><Code>QuotaExceeded</Code><Message>The bucket is full</Message></Error>")
    with Proxy(s3_server.endpoint) as store:
        lake.storage["endpoint"] = store.url
        cases = [
            (writes("data"), Answer(200, PAGE), "is not one of S3's. Check target.storage.endpoint"),
            (writes("metadata"), Answer(200, PAGE), "is not one of S3's"),
            (writes("data"), full, "QuotaExceeded (The bucket is full)"),
        ]
        assert_named_and_outlived(mirror, store, cases)
